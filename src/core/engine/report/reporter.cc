#include "core/engine/report/reporter.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/engine/actions/verdict.h"
#include "core/engine/gang/readiness.h"
#include "core/engine/report/forecast.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

// Further back, a place would change with every start, and each change is a write for each pod.
constexpr size_t kPlacesShown = 20;

const Refusal* VerdictOf(const GangInfo& gang) {
  if (gang.filing.equals != nullptr && gang.filing.equals->sleep) return &gang.filing.equals->sleep->verdict;
  return gang.obstacle ? &*gang.obstacle : nullptr;
}

bool CountsInLine(const GangInfo& gang) { return !gang.filing.rank.elastic && !gang.filing.equals->stands_aside(); }

std::string WithTurn(const GangInfo& gang, std::string message) {
  if (gang.filing.equals == nullptr || !CountsInLine(gang)) return message;
  message += gang.reported.turn.place > 0
                 ? fmt::format("; number {} in line in queue \"{}\"", gang.reported.turn.place, gang.queue->name)
                 : fmt::format("; behind {} or more others in queue \"{}\"", kPlacesShown, gang.queue->name);
  const std::optional<StartEstimate>& start = gang.reported.estimated_start;
  if (start && gang.reported.turn.place > 0) {
    message +=
        fmt::format("; estimated start {}{}", FormatTime(start->at), start->learnt ? ", going by past run times" : "");
  }
  return message;
}

// The cause is left out for a gang that is far back and has no pods, or each change of it would be a write for
// thousands.
std::string GroupMessage(const GangInfo& gang, const Refusal& verdict) {
  const bool far_back = gang.pod_sets && gang.members.empty() && gang.filing.equals != nullptr && CountsInLine(gang) &&
                        gang.reported.turn.place == 0;
  return WithTurn(gang, far_back ? "the job waits for quota or free nodes" : verdict.message);
}

// What a queue's bounds leave, as the gangs in its line use it up.
class Purse {
 public:
  Purse(Ledger& ledger, const Queue& queue) {
    for (size_t i = 0; i < ledger.names().size(); ++i) {
      const std::optional<Limit> limit = ledger.queues().Room({.queue = &queue, .later = true}, ResourceId(i));
      if (limit && limit->kind != Limit::Kind::kClusterWithheld) limits_.push_back(*limit);
    }
  }

  [[nodiscard]] bool bounded() const { return !limits_.empty(); }

  // Null if it could pay, else the queue whose bound it would pass.
  const Queue* Pay(const Amounts& ask) {
    for (const Limit& limit : limits_) {
      if (workload::AmountOf(ask, limit.key) > limit.room) return limit.queue;
    }
    for (Limit& limit : limits_) limit.room -= workload::AmountOf(ask, limit.key);
    return nullptr;
  }

 private:
  std::vector<Limit> limits_;
};

// How many of the gang's pods more nodes would start.
Turn ChargeTo(Purse& purse, Ledger& ledger, const GangInfo& gang) {
  Turn turn;
  const Refusal* verdict = VerdictOf(gang);
  if (verdict == nullptr || ReasonOf(verdict->kind) != "Unschedulable" || !gang.promised.empty()) return turn;
  const Unit minimum = gang.filing.rank.elastic ? Unit() : NextPods(gang);
  turn.limiting = purse.Pay(AskOf(ledger, minimum, true));
  size_t paid = turn.limiting == nullptr ? minimum.size() : 0;
  size_t skipped = 0;
  for (const auto& [key, batch] : gang.waiting) {
    for (auto pod = batch.pods.begin(); pod != batch.pods.end() && turn.limiting == nullptr; ++pod) {
      if (skipped++ < minimum.size()) continue;
      turn.limiting = purse.Pay(AskOf(ledger, {*pod}, true));
      if (turn.limiting == nullptr) ++paid;
    }
  }
  if (turn.limiting != nullptr) turn.within_quota = paid;
  return turn;
}

std::string PhaseOf(const GangInfo& gang, int32_t bound) {
  const int32_t minimum = gang.spec.min_member;
  if (gang.summary.ran_its_course && gang.minimum_finished()) return "Completed";
  if (bound + gang.summary.finished >= minimum || (bound > 0 && gang.whole())) return "Running";
  if (bound > 0) return "Unknown";
  const bool refused = gang.obstacle && (gang.obstacle->kind == Refusal::Kind::kQueue ||
                                         gang.obstacle->kind == Refusal::Kind::kUnsupported ||
                                         gang.obstacle->kind == Refusal::Kind::kHeld);
  return refused || gang.needs_admission() ? "Pending" : "Inqueue";
}

}  // namespace

void Reporter::SetTurn(GangInfo& gang, Turn turn) {
  if (std::exchange(gang.reported.turn, turn) != turn) context_.unreported.insert(&gang);
}

void Reporter::WalkLine(const Queue& queue) {
  std::set<GangInfo*, GangsByKey> before = std::exchange(with_turns_[queue.id], {});
  Purse purse(context_.ledger, queue);
  const bool was_bounded = std::exchange(bounded_[queue.id], purse.bounded());
  size_t places = 0;
  // These need nodes of another kind, which may never come, so they get what the others leave.
  std::vector<GangInfo*> hopeless;
  context_.scheduling_queue.Walk(queue, [&](GangInfo& gang) {
    if (gang.filing.equals->hopeless()) {
      if (purse.bounded() || was_bounded) hopeless.push_back(&gang);
      return true;
    }
    Turn turn = purse.bounded() ? ChargeTo(purse, context_.ledger, gang) : Turn();
    if (CountsInLine(gang) && places < kPlacesShown) turn.place = ++places;
    SetTurn(gang, turn);
    if (turn.place > 0) {
      before.erase(&gang);
      with_turns_[queue.id].insert(&gang);
    }
    return places < kPlacesShown || purse.bounded() || was_bounded;
  });
  for (GangInfo* gang : hopeless) SetTurn(*gang, ChargeTo(purse, context_.ledger, *gang));
  for (GangInfo* gang : before) {
    Turn turn = gang->reported.turn;
    turn.place = 0;
    if (gang->queue == &queue) SetTurn(*gang, turn);
  }
}

bool Reporter::MayForecast() const {
  return !forecast_.empty() || context_.cache.pods().knows_ends() || context_.history.knows_runs() ||
         !context_.cache.bookings().all().empty();
}

void Reporter::Forecast() {
  if (!std::exchange(forecast_outdated_, false)) return;
  const int64_t steps = context_.ledger.steps();
  const auto estimate = [&](GangInfo& gang, std::optional<StartEstimate> start) {
    if (std::exchange(gang.reported.estimated_start, start) != start && gang.reported.turn.place > 0) {
      context_.unreported.insert(&gang);
    }
  };
  std::set<GangInfo*, GangsByKey> before = std::exchange(forecast_, {});
  for (auto [gang, start] : core::Forecast(context_)) {
    start.at = std::chrono::ceil<std::chrono::minutes>(start.at);
    // A learnt estimate drifts, and each change is a write for each pod.
    const std::optional<StartEstimate>& old = gang->reported.estimated_start;
    const bool near_enough =
        old && old->learnt && start.learnt && std::chrono::abs(old->at - start.at) < (start.at - context_.now) / 10;
    if (!near_enough) estimate(*gang, start);
    forecast_.insert(gang);
    before.erase(gang);
  }
  for (GangInfo* gang : before) estimate(*gang, std::nullopt);
  forecast_steps_ = context_.ledger.steps() - steps;
}

void Reporter::Forget(GangInfo& gang) {
  CountGroup(gang, nullptr, "");
  context_.unreported.erase(&gang);
  forecast_.erase(&gang);
  if (gang.reported.turn.place == 0) return;
  for (auto& [queue, gangs] : with_turns_) gangs.erase(&gang);
}

void Reporter::ReportWaits(const GangInfo& gang, Report& report) const {
  const auto say = [&](const Pod& pod, Refusal::Kind kind, const std::string& message) {
    report.waits.push_back({.pod = pod.object.meta.ref(), .reason = std::string(ReasonOf(kind)), .message = message});
  };
  for (const Pod* pod : gang.members) {
    if (pod->blocker) say(*pod, pod->blocker->kind, pod->blocker->message);
    if (pod->Has(State::kNominated) && gang.obstacle) say(*pod, gang.obstacle->kind, gang.obstacle->message);
  }
  const Refusal* verdict = VerdictOf(gang);
  if (verdict == nullptr) return;
  const Refusal unformed{.kind = Refusal::Kind::kIncomplete, .message = std::string(kSubgroupIncomplete)};
  const bool by_batch = gang.filing.equals != nullptr && gang.filing.rank.elastic && gang.waiting.size() > 1 &&
                        verdict->kind != Refusal::Kind::kBehind;
  size_t counted = 0;
  for (const auto& [key, batch] : gang.waiting) {
    const Refusal* refusal = verdict;
    if (by_batch) refusal = batch.refusal ? &*batch.refusal : &unformed;
    const std::string message = WithTurn(gang, refusal->message);
    for (const Pod* pod : batch.pods) {
      if (counted++ < gang.reported.turn.within_quota || ReasonOf(refusal->kind) != "Unschedulable" ||
          gang.filing.equals == nullptr) {
        say(*pod, refusal->kind, message);
      } else {
        say(*pod, Refusal::Kind::kQuota,
            WithTurn(gang, fmt::format("the pods ahead of this one will use up what queue \"{}\" may have",
                                       gang.reported.turn.limiting->name)));
      }
    }
  }
}

void Reporter::CountGroup(GangInfo& gang, Queue* queue, const std::string& phase) {
  if (gang.reported.counted_in == queue && gang.reported.counted_as == phase) return;
  for (const auto& [where, as, change] :
       {std::tuple(gang.reported.counted_in, gang.reported.counted_as, -1), std::tuple(queue, phase, +1)}) {
    if (where == nullptr) continue;
    phases_[where->id][as] += change;
    context_.ledger.queues().MarkUnreported(*where);
  }
  gang.reported.counted_in = queue;
  gang.reported.counted_as = phase;
}

void Reporter::ReportGroup(GangInfo& gang, Report& report) {
  if (!gang.object) return CountGroup(gang, nullptr, "");
  api::PodGroupStatus status;
  int32_t bound = 0;
  bool pending = false;
  for (const Pod* pod : gang.members) {
    bound += pod->Has(State::kBound) || pod->under_notice() ? 1 : 0;
    pending = pending || pod->pending();
    status.running += pod->object.phase == api::Pod::Phase::kRunning ? 1 : 0;
    status.succeeded += pod->object.phase == api::Pod::Phase::kSucceeded ? 1 : 0;
    status.failed += pod->object.phase == api::Pod::Phase::kFailed ? 1 : 0;
  }
  status.phase = PhaseOf(gang, bound);
  const Refusal* verdict = VerdictOf(gang);
  if (status.phase == "Running" || status.phase == "Completed") {
    status.conditions.push_back({.type = "Scheduled", .status = "True", .reason = "MinimumPlaced"});
  } else if (verdict != nullptr && (pending || status.phase != "Inqueue")) {
    status.conditions.push_back(
        {.type = "Unschedulable",
         .status = "True",
         .reason = verdict->kind == Refusal::Kind::kIncomplete ? "NotEnoughTasks" : "NotEnoughResources",
         .message = GroupMessage(gang, *verdict)});
  }
  CountGroup(gang, gang.queue, status.phase);
  report.groups.push_back({.group = gang.NaturalAnchor(), .status = std::move(status)});
}

QueueReport Reporter::ReportQueue(const Queue& queue) {
  StringMap<int32_t>& phases = phases_[queue.id];
  api::QueueStatus status{.state = "Open",
                          .pending = phases["Pending"],
                          .inqueue = phases["Inqueue"],
                          .running = phases["Running"],
                          .unknown = phases["Unknown"],
                          .completed = phases["Completed"]};
  Totals allocated = queue.usage.used;
  allocated -= queue.usage.nominated;
  allocated.Add(queue.usage.leaving.Entries());
  for (const auto& [key, value] : allocated.Entries()) status.allocated[context_.ledger.names().Name(key)] = value;
  if (queue.closed == &queue) status.state = status.allocated.empty() ? "Closed" : "Closing";
  const std::string& warning = warnings_[queue.id] = idle_quotas_.WarningFor(queue);
  return {.queue = queue.object.meta.ref(), .status = std::move(status), .problem = queue.problem, .warning = warning};
}

Report Reporter::Take() {
  Forecast();
  QueueTree& tree = context_.ledger.queues();
  if (std::exchange(warned_in_, context_.ledger.epoch()) != context_.ledger.epoch()) {
    for (const auto& [id, warning] : warnings_) {
      if (idle_quotas_.WarningFor(tree.At(id)) != warning) tree.MarkUnreported(tree.At(id));
    }
  }
  std::vector<Queue*> queues = tree.TakeUnreported();
  std::set<QueueId> lanes = context_.scheduling_queue.TakeChangedLanes();
  for (const Queue* queue : queues) lanes.insert(queue->id);
  for (const QueueId lane : lanes) WalkLine(tree.queues()[lane.index()]);
  for (GangInfo* gang : context_.scheduling_queue.TakeRejudged()) context_.unreported.insert(gang);

  Report report{.reservations = context_.cache.bookings().TakeReports()};
  for (GangInfo* gang : std::exchange(context_.unreported, {})) {
    ReportWaits(*gang, report);
    ReportGroup(*gang, report);
  }
  // Counting the groups may have changed further queues.
  for (Queue* queue : queues) tree.MarkUnreported(*queue);
  queues = tree.TakeUnreported();
  std::ranges::sort(queues, {}, &Queue::name);
  for (const Queue* queue : queues) {
    if (!queue->object.meta.name.empty()) report.queues.push_back(ReportQueue(*queue));
  }
  for (auto& [ref, status] : context_.ledger.network().TakeStatuses()) {
    report.hypernodes.push_back({.hypernode = std::move(ref), .status = std::move(status)});
  }
  return report;
}

}  // namespace berth::core
