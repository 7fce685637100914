#include "controllers/profiles/rollout.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "controllers/profiles/upkeep.h"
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

Turn AtStep(Turn turn, Step step, Instant now) {
  turn.step = step;
  turn.since = now;
  turn.message.clear();
  return turn;
}

// The step after waiting for gangs, or after draining.
Turn NextEmptyingStep(const Node& node, Instant now) {
  const Step step = node.turn->step == Step::kWaitingForGangs ? Step::kDraining : Step::kRestarting;
  if (node.turn->cause == Turn::Cause::kTuning) return BeginStep(node, step, now);
  const bool upgrading = step == Step::kRestarting && node.turn->cause != Turn::Cause::kReboot;
  Turn turn = AtStep(*node.turn, upgrading ? Step::kReleasing : step, now);
  turn.boot_id = node.upkeep->boot_id;
  // A GPU that has failed during the wait is not the new driver's doing.
  if (node.upkeep->usable_gpus > 0) turn.gpus = std::min(turn.gpus, node.upkeep->usable_gpus);
  return turn;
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
            .turn = tuning::TurnOf(meta.annotations),
            .upkeep = tuning::UpkeepOf(meta.annotations),
            .stranded = tuning::StrandedOf(meta.annotations)};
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

bool Rollout::IsHeldBack(const Node& node) const {
  return settings_.paused || (settings_.only_in_maintenance && !node.in_maintenance);
}

std::optional<Rollout::Call> Rollout::NextReset(Instant now) const {
  int64_t resetting = 0;
  const Node* next = nullptr;
  for (const auto& [name, node] : nodes_) {
    if (node.turn && node.turn->Is(Turn::Cause::kReset, Step::kRestarting)) ++resetting;
    const bool asks = node.upkeep && node.upkeep->remedy == tuning::Remedy::kReset && node.ready && !node.turn;
    if (asks && next == nullptr) next = &node;
  }
  if (next == nullptr || settings_.paused || resetting >= settings_.max_resets) return std::nullopt;
  return Call{next,
              {.cause = Turn::Cause::kReset,
               .profile = "reset for " + next->upkeep->reason,
               .revision = next->upkeep->request,
               .step = Step::kRestarting,
               .since = now}};
}

std::optional<Rollout::Call> Rollout::NextInLine(Instant now) const {
  if (std::optional<Call> reset = NextReset(now)) return reset;
  int64_t out_of_service = 0;
  std::set<std::string> halted;
  std::vector<Call> waiting;
  for (const auto& [name, node] : nodes_) {
    if (node.turn && node.turn->cordons() &&
        (node.turn->step == Step::kFailed || ++out_of_service >= settings_.max_unavailable))
      return std::nullopt;
    const Standing standing = StandingOf(node);
    if (standing.state == State::kFailed) halted.insert(standing.profile);
    if (node.turn || !node.ready) continue;
    if (std::optional<Turn> turn = IsHeldBack(node) ? std::nullopt : UpkeepTurn(node, now))
      waiting.push_back({&node, *std::move(turn)});
    if (standing.state == State::kNeedsRestart && !standing.paused)
      waiting.push_back({&node, BeginStep(node, Step::kWaitingForGangs, now)});
  }
  std::erase_if(waiting, [&](const Call& call) {
    return call.turn.cause == Turn::Cause::kTuning && halted.contains(StandingOf(*call.node).profile);
  });
  if (waiting.empty()) return std::nullopt;
  // Restarting a node in maintenance costs no work, and its window may not last. Repairs are next.
  return *std::ranges::min_element(waiting, {}, [](const Call& call) {
    return std::pair(!call.node->in_maintenance, call.turn.cause != Turn::Cause::kReboot);
  });
}

bool Rollout::IsBeingEmptied(const Node& node) const {
  if (!node.turn || node.turn->step > Step::kDraining) return false;
  if (node.turn->cause != Turn::Cause::kTuning) {
    const std::optional<Turn> due = UpkeepTurn(node, {});
    return due && due->cause == node.turn->cause && due->revision == node.turn->revision && !IsHeldBack(node);
  }
  const Standing standing = StandingOf(node);
  return standing.state == State::kNeedsRestart && !standing.paused;
}

std::optional<Turn> Rollout::AdvanceUpkeep(const Node& node, Instant now) const {
  const Turn& turn = *node.turn;
  const bool overdue = turn.step != Step::kFailed && now - turn.since >= settings_.restart_timeout;
  const std::string late = "after " + FormatDuration(settings_.restart_timeout) + ", ";
  if (turn.cause == Turn::Cause::kReset) {
    if (!node.ready || !node.upkeep || node.upkeep->request != turn.revision) return std::nullopt;
    return overdue ? FailedTurn(turn, late + "berth-agent has not reset the GPU", now) : turn;
  }
  std::optional<Turn> due = UpkeepTurn(node, now);
  // Nothing has been touched, so the node can go back as it is.
  if (turn.step <= Step::kDraining) return IsHeldBack(node) ? std::nullopt : due;
  // As when a driver that failed is rolled back.
  const bool has_new_goal = due && due->cause == turn.cause && due->revision != turn.revision;
  const bool installing = turn.Is(Turn::Cause::kHostDriver, Step::kReplacing);
  if (has_new_goal && !installing && !IsHeldBack(node)) return due;
  const std::optional<Step> step = UpkeepStep(node);
  if (!step) return std::nullopt;
  if (turn.step == Step::kFailed) return node.cordoned ? node.turn : std::nullopt;
  if (*step != turn.step) return AtStep(turn, *step, now);
  if (node.upkeep && !node.upkeep->failure.empty()) return FailedTurn(turn, node.upkeep->failure, now);
  return overdue ? FailedTurn(turn, late + AwaitedOf(node), now) : turn;
}

std::optional<Turn> Rollout::Advance(const Node& node, const Occupancy& occupancy, Instant now) const {
  const Turn& turn = *node.turn;
  const Standing standing = StandingOf(node);
  if (IsBeingEmptied(node)) return Empty(node, occupancy, now);
  if (turn.cause != Turn::Cause::kTuning) return AdvanceUpkeep(node, now);
  if (turn.step <= Step::kDraining) {
    // Nothing has been restarted, so the node can go back as it is.
    const bool agent_may_catch_up =
        standing.state == State::kPending && !standing.paused && now - turn.since < settings_.drain_timeout;
    return agent_may_catch_up ? node.turn : std::nullopt;
  }

  const bool has_new_goal = node.report && node.report->revision != turn.revision;
  const bool done = standing.state == State::kApplied || (standing.state == State::kNeedsReboot && has_new_goal);
  if (done && IsBackInService(node)) return std::nullopt;
  if (standing.state == State::kNeedsRestart && has_new_goal) return BeginStep(node, Step::kWaitingForGangs, now);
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
    if (occupancy.gangs.empty() || now - turn.since >= settings_.gang_wait) return NextEmptyingStep(node, now);
    turn.message = fmt::format("until {}, for {}", FormatTime(turn.since + settings_.gang_wait),
                               FirstAndMore(occupancy.gangs.front(), occupancy.gangs.size()));
    return turn;
  }
  if (occupancy.pods.empty()) return NextEmptyingStep(node, now);
  turn.message = "it still has pod " + FirstAndMore(occupancy.pods.front().key(), occupancy.pods.size());
  if (now - turn.since < settings_.drain_timeout) return turn;
  if (turn.cause == Turn::Cause::kTuning) turn.revision = node.report->revision;
  return FailedTurn(turn,
                    fmt::format("after {} of draining within disruption budgets, {}",
                                FormatDuration(settings_.drain_timeout), turn.message),
                    now);
}

}  // namespace berth::profiles
