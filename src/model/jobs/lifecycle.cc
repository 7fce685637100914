#include "model/jobs/lifecycle.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "model/jobs/policies.h"
#include "model/jobs/progress.h"
#include "model/jobs/replicas.h"

namespace berth::jobs {
namespace {

constexpr size_t kMostConditions = 64;
// A new Job's first status waits this long for the scheduler's answer, which saves a write.
constexpr Duration kAnswerPatience = std::chrono::seconds(5);
// A ResourceQuota takes a moment to notice the pods that have gone.
constexpr Duration kRefusalPatience = std::chrono::seconds(3);

Record RecordInForce(const Job& job, const Status& status) {
  if (status.record && status.record->version == status.version) return *status.record;
  return {
      .version = status.version, .generation = job.generation, .command = status.record ? status.record->command : ""};
}

// Anything but that more pods have been made, which the pods themselves say.
bool IsNews(const Record& before, const Record& after) {
  if (before.version != after.version || before.command != after.command || before.restarting != after.restarting ||
      before.delayed != after.delayed || before.interrupted != after.interrupted ||
      (before.generation != after.generation && !before.fates.empty())) {
    return true;
  }
  for (const Record* record : {&before, &after}) {
    for (const auto& [task, fates] : record->fates) {
      const std::span<const Fate> old_fates = before.FatesOf(task);
      const std::span<const Fate> new_fates = after.FatesOf(task);
      for (size_t index = 0; index < fates.size(); ++index) {
        const Fate old = FateAt(old_fates, index);
        const Fate fate = FateAt(new_fates, index);
        if (old != fate && !(old == Fate::kUnmade && fate == Fate::kMade)) return true;
      }
    }
  }
  return false;
}

Scope ScopeOf(const Job& job, const Trigger& trigger) {
  if (trigger.action == Action::kRestartJob) return {};
  if (trigger.action == Action::kRestartTask) return {.task = trigger.task};
  const std::optional<Partitions>& partitions = job.FindTask(trigger.task)->partitions;
  const int32_t size = trigger.action == Action::kRestartPartition && partitions ? partitions->size : 1;
  const int32_t first = trigger.index / size * size;
  return {.task = trigger.task, .first = first, .last = first + size - 1};
}

class Hearing {
 public:
  Hearing(const Job& job, const Status& stored, const Observed& observed, Instant now)
      : job_(job),
        stored_(stored),
        observed_(observed),
        now_(now),
        status_(stored),
        record_(RecordInForce(job, stored)) {}

  Verdict Run() {
    const Record before = record_;
    NoteProvision();
    TakeOverRestart();
    Resurvey();
    if (IsActive(status_.phase) && !FailIfInvalid()) Live();
    Obey();
    if (IsActive(status_.phase) && !decided_) WithdrawIfShort();
    if (IsActive(status_.phase) && !decided_) Progress();
    if (!job_.unusable) record_.generation = job_.generation;
    if (status_.phase == stored_.phase) FinishEnding();

    // A Job that ended under Volcano keeps its counts, though its pods may be long gone.
    const bool settled = !stored_.record && status_.phase == stored_.phase &&
                         (IsFinal(status_.phase) || status_.phase == Phase::kAborted);
    if (!settled && status_.phase != Phase::kNone) {
      Resurvey();
      Count(tasks_, observed_.pods, status_);
      if (!job_.unusable) status_.min_available = job_.min_available;
      status_.record = record_;
    }
    if (status_.phase == Phase::kNone) status_ = stored_;
    if (IsFinal(status_.phase) && job_.ttl && status_.changed + *job_.ttl > now_) WakeBy(status_.changed + *job_.ttl);
    for (const auto& [name, pod] : observed_.pods) {
      if (pod.given_up_at() > now_) WakeBy(*pod.given_up_at());
      if (pod.stuck_from > now_) WakeBy(pod.stuck_from.value_or(now_));
    }
    verdict_.decisive = status_ != stored_ && (decided_ || IsNews(before, record_));
    verdict_.status = std::move(status_);
    return std::move(verdict_);
  }

 private:
  void Resurvey() {
    tasks_ = Survey(job_, record_, observed_.pods);
    if (!job_.unusable) record_.fates = FatesOf(tasks_);
  }

  void WakeBy(Instant time) { verdict_.wake = std::min(verdict_.wake.value_or(time), time); }

  void Enter(Phase phase, std::string reason = "", std::string message = "") {
    status_.reason = std::move(reason);
    status_.message = std::move(message);
    if (std::exchange(status_.phase, phase) == phase) return;
    decided_ = decided_ || (phase != Phase::kPending && phase != Phase::kRunning);
    status_.changed = std::chrono::floor<std::chrono::seconds>(now_);
    status_.conditions.push_back({.phase = phase, .at = status_.changed});
    if (status_.conditions.size() > kMostConditions) status_.conditions.erase(status_.conditions.begin());
    if (IsActive(phase)) return;
    status_.running_duration = FormatDuration(std::max(status_.changed - job_.meta.created, Duration::zero()));
    record_.restarting.clear();
    record_.delayed.clear();
    record_.interrupted.reset();
  }

  void NoteProvision() {
    if (!observed_.provision || observed_.provision->version != status_.version) return;
    record_.provisioned = observed_.provision->generation;
    std::erase_if(status_.resources, [](const auto& entry) { return entry.first.starts_with("plugin-"); });
    if (record_.provisioned == 0) return;
    for (const std::string& plugin : job_.plugins.names()) status_.resources["plugin-" + plugin] = plugin;
    for (const Volume& volume : job_.volumes) status_.resources["volume-pvc-" + volume.claim_name] = volume.claim_name;
  }

  // Volcano has counted the retry, but may not have got to deleting the pods.
  void TakeOverRestart() {
    if (status_.phase != Phase::kRestarting || !record_.restarting.empty() || status_.retry_count >= job_.max_retry)
      return;
    const auto outdated = [&](const auto& pod) { return pod.second.version < status_.version; };
    if (std::ranges::all_of(observed_.pods, outdated)) record_.restarting.emplace_back();
  }

  bool FailIfInvalid() {
    const bool refused = observed_.refusal && observed_.refusal->invalid;
    const bool begun = !observed_.pods.empty() || !record_.fates.empty() || status_.retry_count > 0 || HasRun(status_);
    if (begun || (job_.problem.empty() && !refused)) return false;
    Enter(Phase::kFailed, "InvalidSpec", job_.problem.empty() ? observed_.refusal->message : job_.problem);
    return true;
  }

  // Answers the events that are due, and keeps the others.
  void Live() {
    if (job_.unusable) return;
    for (const TaskState& task : tasks_) {
      if (std::ranges::any_of(task.replicas, &Replica::interrupted))
        record_.interrupted = std::chrono::floor<std::chrono::seconds>(now_);
    }
    const bool stranded = status_.phase != Phase::kRestarting && observed_.group && IsStranded(*observed_.group);
    std::vector<Trigger> triggers =
        TriggersOf({.job = job_, .record = record_, .tasks = tasks_, .stranded = stranded, .now = now_});
    record_.delayed.clear();
    std::vector<Trigger> due;
    for (Trigger& trigger : triggers) {
      if (trigger.due <= now_) {
        due.push_back(std::move(trigger));
        continue;
      }
      WakeBy(trigger.due);
      // A pending pod has its own clock.
      if (trigger.event != Event::kPodPending) record_.delayed.push_back(std::move(trigger));
    }
    // Of events that come together, one that ends the Job outweighs a restart.
    std::ranges::stable_partition(due, [](const Trigger& trigger) { return trigger.action >= Action::kAbortJob; });
    for (const Trigger& trigger : due) {
      if (!IsActive(status_.phase)) break;
      Take(trigger, std::string(NameOf(trigger.event)), Describe(job_, trigger));
    }
  }

  void Obey() {
    if (!observed_.command || observed_.command->uid == record_.command) return;
    const Command& command = *observed_.command;
    const Action action = ActionNamed(command.action).value_or(Action::kRestartTask);
    const bool aborted = status_.phase == Phase::kAborting || status_.phase == Phase::kAborted;
    if (action == Action::kSyncJob) return;
    if (action > Action::kRestartJob && action < Action::kAbortJob) {
      verdict_.objection = fmt::format("\"{}\" is not an action on a whole Job", command.action);
    } else if (action == Action::kResumeJob ? !aborted : !IsActive(status_.phase)) {
      verdict_.objection = fmt::format("{} does not apply to a Job that is {}", command.action,
                                       NameOf(std::max(status_.phase, Phase::kPending)));
    } else if (job_.unusable && (action == Action::kResumeJob || action == Action::kRestartJob)) {
      verdict_.objection = "the Job is invalid: " + job_.problem;
    } else {
      record_.command = command.uid;
      Take({.action = action}, "CommandIssued",
           fmt::format("Command {}{}{}", command.name, command.message.empty() ? "" : ": ", command.message));
    }
  }

  void Take(const Trigger& trigger, std::string reason, const std::string& cause) {
    std::string message = fmt::format("{} after {}", NameOf(trigger.action), cause);
    switch (trigger.action) {
      case Action::kAbortJob:
        return End(Phase::kAborting, std::move(reason), std::move(message));
      case Action::kTerminateJob:
        return End(Phase::kTerminating, std::move(reason), std::move(message));
      case Action::kCompleteJob:
        return End(Phase::kCompleting, std::move(reason), std::move(message));
      case Action::kResumeJob:
        return Restart({.spares_succeeded = true, .excused = true}, std::move(reason), std::move(message));
      default: {
        Scope scope = ScopeOf(job_, trigger);
        scope.excused = trigger.excused;
        return Restart(scope, std::move(reason), std::move(message));
      }
    }
  }

  // Part of a minimum is of no use, and its share of a ResourceQuota may be just what another Job's minimum lacks. Pods
  // that have a node are given up only for that, and only before the Job has run.
  void WithdrawIfShort() {
    const std::optional<Refusal>& refusal = observed_.refusal;
    if (!refusal || !refusal->short_since || status_.phase == Phase::kRestarting) return;
    bool has_pods = false;
    for (const auto& [name, pod] : observed_.pods) {
      if (!pod.present() || pod.finished()) continue;
      if (!pod.node.empty() && (!refusal->over_quota || HasRun(status_))) return;
      has_pods = true;
    }
    if (!has_pods) return;
    if (const Instant due = *refusal->short_since + kRefusalPatience; now_ < due) return WakeBy(due);
    verdict_.withdraws = true;
    Restart({.spares_succeeded = true, .excused = true}, "CannotCreate",
            "giving up the pods of an incomplete minimum, since " + refusal->message);
  }

  void RaiseVersion() {
    record_.version = ++status_.version;
    record_.provisioned = 0;
    record_.restarting.clear();
    record_.delayed.clear();
  }

  void End(Phase phase, std::string reason, std::string message) {
    RaiseVersion();
    Enter(phase, std::move(reason), std::move(message));
  }

  // What comes during a restart joins it, and costs no further retry.
  void Restart(const Scope& scope, std::string reason, std::string message) {
    const auto covers_it = [&](const Scope& other) {
      return other.task.empty() ? !other.spares_succeeded || scope.spares_succeeded
                                : other.task == scope.task && other.first == scope.first && other.last == scope.last;
    };
    if (std::ranges::any_of(record_.restarting, covers_it)) return;
    decided_ = true;
    if (status_.phase != Phase::kRestarting) {
      Enter(Phase::kRestarting, std::move(reason), message);
      if (!scope.excused) record_.interrupted.reset();
      if (!scope.excused && ++status_.retry_count >= job_.max_retry) {
        return End(Phase::kFailed, "MaxRetryReached",
                   fmt::format("{} would reach maxRetry, {}", message, job_.max_retry));
      }
    }
    if (scope.task.empty()) RaiseVersion();
    record_.restarting.push_back(scope);
    std::erase_if(record_.delayed, [&](const Trigger& each) { return scope.Covers(each.task, each.index); });
  }

  void Progress() {
    if (job_.unusable)
      return Enter(std::max(status_.phase, Phase::kPending), "InvalidSpec", "nothing is done for it: " + job_.problem);
    if (status_.phase == Phase::kRestarting) return FinishRestart();
    if (status_.phase == Phase::kNone && AwaitsAnswer()) return;
    if (status_.phase == Phase::kNone) Enter(Phase::kPending);

    Count(tasks_, observed_.pods, status_);
    const Counts& counts = status_.counts;
    // A minimum of zero does not make it run before any pod does.
    const int32_t enough = std::max(job_.min_available, std::min(job_.replicas(), 1));
    const int32_t started = counts.running + counts.succeeded + counts.failed;
    if (started >= enough) {
      Enter(Phase::kRunning);
      record_.interrupted.reset();
    } else if ((counts.pending > 0 && started + counts.terminating + counts.unknown < job_.min_available) ||
               (observed_.group && !IsAdmitted(*observed_.group)) || !StuckPod().empty()) {
      Enter(Phase::kPending);
    }
    const std::optional<Outcome> outcome = OutcomeOf(job_, tasks_, status_.phase == Phase::kRunning);
    // An action that waits for its timeout may yet save the Job.
    if (outcome && (outcome->phase == Phase::kCompleted || record_.delayed.empty())) {
      return Enter(outcome->phase, outcome->reason, outcome->message);
    }
    Explain();
  }

  bool AwaitsAnswer() {
    if (observed_.refusal || !observed_.pods.empty()) return false;
    if (!observed_.group) return true;
    const Instant limit = observed_.group->meta.created + kAnswerPatience;
    if (!observed_.group->status.phase.empty() || now_ >= limit) return false;
    WakeBy(limit);
    return true;
  }

  // Describes a pod whose name its replacement needs. Empty if there is none.
  [[nodiscard]] std::string StuckPod() const {
    for (const auto& [name, pod] : observed_.pods) {
      if (pod.stuck(now_) && !pod.finished()) return DescribeStuckPod(name, pod);
    }
    return {};
  }

  void Explain() {
    if (std::string stuck = StuckPod(); !stuck.empty())
      return Enter(status_.phase, "StuckOnFinalizer", std::move(stuck));
    if (observed_.refusal) return Enter(status_.phase, "CannotCreate", observed_.refusal->message);
    if (status_.phase == Phase::kRunning) return Enter(status_.phase);
    if (observed_.group && IsAdmitted(*observed_.group)) {
      const std::string blocked = DescribeBlockedTask(job_, tasks_);
      return Enter(status_.phase, blocked.empty() ? "" : "DependencyNotReady", blocked);
    }
    std::string message = "not admitted yet";
    if (const std::string_view cause = observed_.group ? CauseOfWait(*observed_.group) : ""; !cause.empty()) {
      message += fmt::format(": {}", cause);
    }
    Enter(status_.phase, "NotAdmitted", DiffersOnlyInNumbers(message, stored_.message) ? stored_.message : message);
  }

  void FinishRestart() {
    if (status_.retry_count >= job_.max_retry && std::ranges::none_of(record_.restarting, &Scope::excused)) {
      return Enter(Phase::kFailed, "MaxRetryReached", fmt::format("it has reached maxRetry, {}", job_.max_retry));
    }
    if (observed_.group && (GivesUpGroup(record_) || (RestartsWhole(record_) && IsStranded(*observed_.group)))) return;
    if (!PodsToDismiss(job_, tasks_, observed_.pods).empty()) return;
    Count(tasks_, observed_.pods, status_);
    if (job_.replicas() - status_.counts.terminating < std::min(job_.min_available, job_.replicas())) return;
    // Without the scopes, the pods that are still leaving would pass for evicted.
    if (std::ranges::any_of(observed_.pods,
                            [](const auto& pod) { return !pod.second.present() && pod.second.unsettled; })) {
      return WakeBy(now_);
    }
    record_.restarting.clear();
    decided_ = true;
    Enter(Phase::kPending);
  }

  void FinishEnding() {
    const Phase phase = status_.phase;
    if (phase != Phase::kAborting && phase != Phase::kCompleting && phase != Phase::kTerminating) return;
    const auto lingers = [](const auto& pod) {
      return pod.second.presence != Presence::kGone && !pod.second.finished();
    };
    if (std::ranges::any_of(observed_.pods, lingers)) return;
    const Phase end = phase == Phase::kAborting     ? Phase::kAborted
                      : phase == Phase::kCompleting ? Phase::kCompleted
                                                    : Phase::kTerminated;
    Enter(end, status_.reason, status_.message);
  }

  const Job& job_;
  const Status& stored_;
  const Observed& observed_;
  Instant now_;
  Status status_;
  Record record_;
  std::vector<TaskState> tasks_;
  bool decided_ = false;
  Verdict verdict_;
};

}  // namespace

Verdict Judge(const Job& job, const Status& stored, const Observed& observed, Instant now) {
  return Hearing(job, stored, observed, now).Run();
}

bool IsAdmitted(const api::PodGroup& group) {
  return !IsSetAside(group) && !group.status.phase.empty() && group.status.phase != "Pending";
}

}  // namespace berth::jobs
