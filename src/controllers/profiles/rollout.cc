#include "controllers/profiles/rollout.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "k8s/api/decode.h"

namespace berth::profiles {
namespace {

using tuning::Turn;
using State = Standing::State;
using Step = Turn::Step;

Turn BeginStep(const Node& node, Step step, Instant now) {
  return {.profile = node.report->profile,
          .revision = node.report->revision,
          .boot_id = node.report->boot_id,
          .step = step,
          .since = now,
          .was_cordoned = node.turn ? node.turn->was_cordoned : node.cordoned,
          .had_gpus = node.turn ? node.turn->had_gpus : node.offers_gpus};
}

Turn FailedTurn(Turn turn, std::string why, Instant now) {
  turn.step = Step::kFailed;
  turn.since = now;
  turn.message = std::move(why);
  return turn;
}

// A node stays Ready for a while after it has gone down, so the kubelet must also have reported from this boot.
bool IsBackInService(const Node& node) {
  if (node.turn->had_gpus && !node.offers_gpus) return false;
  if (!node.ready || node.boot_id.empty()) return node.ready;
  return !node.report || node.report->boot_id.empty() || node.report->boot_id == node.boot_id;
}

std::string FirstAndMore(const std::string& first, size_t count) {
  return count == 1 ? first : fmt::format("{} and {} more", first, count - 1);
}

}  // namespace

Node DecodeNode(api::Json object) {
  api::Meta meta = api::DecodeMeta(object["metadata"], "");
  const api::Json status = object["status"];
  Node node{.ref = meta.ref(),
            .labels = std::move(meta.labels),
            .cordoned = object["spec"]["unschedulable"].Bool(),
            .boot_id = status["nodeInfo"]["bootID"].String(),
            .runs_crio = status["nodeInfo"]["containerRuntimeVersion"].View().starts_with("cri-o"),
            .report = tuning::ReportOf(meta.annotations),
            .turn = tuning::TurnOf(meta.annotations)};
  for (const api::Json& condition : status["conditions"].Items()) {
    if (condition["type"].View() == "Ready") node.ready = condition["status"].View() == "True";
    if (condition["type"].View() == "berth.dev/GPUsReady") node.offers_gpus = condition["status"].View() == "True";
  }
  node.offers_gpus |= status["allocatable"]["nvidia.com/gpu"].View("0") != "0";
  return node;
}

Standing Rollout::StandingOf(const Node& node) const {
  const tuning::Target wanted = catalogue_.TargetOf(node.labels);
  if (wanted.name.empty() && !node.report) return {};
  const auto standing = [&](State state, std::string message) {
    return Standing{.state = state,
                    .message = std::move(message),
                    .profile = wanted.name.empty() ? node.report->profile : wanted.name,
                    .tuned = wanted.tuned == nullptr ? "" : wanted.tuned->object,
                    .paused = settings_.paused || wanted.paused};
  };
  if (!wanted.problem.empty()) return standing(State::kFailed, wanted.problem);
  if (!node.report) return standing(State::kPending, "berth-agent has not reported from this node");
  const tuning::Report& report = *node.report;
  if (report.revision != wanted.revision) {
    return standing(State::kPending, "berth-agent has not applied the latest change");
  }
  if (!report.failure.empty()) return standing(State::kFailed, report.failure);
  if (report.restart == tuning::Restart::kNone) return standing(State::kApplied, "");
  const bool left_to_others = report.restart == tuning::Restart::kReboot && !report.may_reboot;
  Standing due = standing(left_to_others ? State::kNeedsReboot : State::kNeedsRestart, report.restart_reason);
  if (!left_to_others && settings_.only_in_maintenance && !node.in_maintenance) {
    due.paused = true;
    due.message += due.message.empty() ? "" : "; ";
    due.message += "it waits for a Reservation for maintenance";
  }
  return due;
}

const Node* Rollout::NextInLine() const {
  int64_t out_of_service = 0;
  std::set<std::string> halted;
  std::vector<std::pair<const Node*, std::string>> waiting;
  for (const auto& [name, node] : nodes_) {
    if (node.turn && (node.turn->step == Step::kFailed || ++out_of_service >= settings_.max_unavailable))
      return nullptr;
    const Standing standing = StandingOf(node);
    if (standing.state == State::kFailed) halted.insert(standing.profile);
    if (standing.state == State::kNeedsRestart && !standing.paused && !node.turn && node.ready) {
      waiting.emplace_back(&node, standing.profile);
    }
  }
  // Restarting those costs no work, and their window may not last.
  std::ranges::stable_partition(waiting, [](const auto& each) { return each.first->in_maintenance; });
  for (const auto& [node, profile] : waiting) {
    if (!halted.contains(profile)) return node;
  }
  return nullptr;
}

Turn Rollout::FirstStep(const Node& node, Instant now) { return BeginStep(node, Step::kWaitingForGangs, now); }

bool Rollout::IsBeingEmptied(const Node& node) const {
  const Standing standing = StandingOf(node);
  return node.turn && node.turn->step <= Step::kDraining && standing.state == State::kNeedsRestart && !standing.paused;
}

std::optional<Turn> Rollout::Advance(const Node& node, const Occupancy& occupancy, Instant now) const {
  const Turn& turn = *node.turn;
  const Standing standing = StandingOf(node);
  if (IsBeingEmptied(node)) return Empty(node, occupancy, now);
  if (turn.step <= Step::kDraining) {
    // Nothing has been restarted, so the node can go back as it is.
    const bool agent_may_catch_up =
        standing.state == State::kPending && !standing.paused && now - turn.since < settings_.drain_timeout;
    return agent_may_catch_up ? node.turn : std::nullopt;
  }

  const bool has_new_goal = node.report && node.report->revision != turn.revision;
  const bool done = standing.state == State::kApplied || (standing.state == State::kNeedsReboot && has_new_goal);
  if (done && IsBackInService(node)) return std::nullopt;
  if (standing.state == State::kNeedsRestart && has_new_goal) return FirstStep(node, now);
  // Uncordoning a failed node is how its owner asks for another try.
  if (turn.step == Step::kFailed) return node.cordoned ? node.turn : std::nullopt;
  if (standing.state == State::kFailed) return FailedTurn(turn, standing.message, now);
  if (now - turn.since < settings_.restart_timeout) return turn;
  if (node.ready && turn.had_gpus && !node.offers_gpus)
    return FailedTurn(turn, "its GPUs were not back within " + FormatDuration(settings_.restart_timeout), now);
  return FailedTurn(turn, "it was not back, tuned and Ready within " + FormatDuration(settings_.restart_timeout), now);
}

Turn Rollout::Empty(const Node& node, const Occupancy& occupancy, Instant now) const {
  Turn turn = *node.turn;
  if (turn.step == Step::kWaitingForGangs) {
    if (occupancy.gangs.empty() || now - turn.since >= settings_.gang_wait)
      return BeginStep(node, Step::kDraining, now);
    turn.message = fmt::format("until {}, for {}", FormatTime(turn.since + settings_.gang_wait),
                               FirstAndMore(occupancy.gangs.front(), occupancy.gangs.size()));
    return turn;
  }
  if (occupancy.pods.empty()) return BeginStep(node, Step::kRestarting, now);
  turn.message = "it still has pod " + FirstAndMore(occupancy.pods.front().key(), occupancy.pods.size());
  if (now - turn.since < settings_.drain_timeout) return turn;
  turn.revision = node.report->revision;
  return FailedTurn(turn,
                    fmt::format("after {} of draining within disruption budgets, {}",
                                FormatDuration(settings_.drain_timeout), turn.message),
                    now);
}

}  // namespace berth::profiles
