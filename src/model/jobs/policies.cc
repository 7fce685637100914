#include "model/jobs/policies.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <tuple>
#include <utility>

namespace berth::jobs {
namespace {

bool Answers(const Policy& policy, const Trigger& trigger) {
  if (policy.exit_code != 0) return policy.exit_code == trigger.exit_code;
  if (trigger.event == Event::kPodPending && !policy.timeout) return false;
  // Scaling restarts nothing unless a policy asks for that by name.
  return std::ranges::any_of(policy.events, [&](Event event) {
    return event == trigger.event || (event == Event::kAny && trigger.event != Event::kJobUpdated);
  });
}

bool IsRestart(const Policy* policy) {
  return policy != nullptr && policy->action >= Action::kRestartJob && policy->action <= Action::kRestartPod;
}

bool HasPodOnLostNode(const TaskState& task) {
  return std::ranges::any_of(task.replicas, [](const Replica& each) {
    return each.present() != nullptr && each.pod->node_health != NodeHealth::kReady && !each.pod->finished();
  });
}

bool HasEffect(Action action, const Task* task) {
  if (action == Action::kSyncJob || action == Action::kResumeJob) return false;
  const bool partial =
      action == Action::kRestartTask || action == Action::kRestartPartition || action == Action::kRestartPod;
  return !partial || task != nullptr;
}

class TriggerFinder {
 public:
  explicit TriggerFinder(const Evidence& evidence)
      : evidence_(evidence), node_is_lost_(std::ranges::any_of(evidence.tasks, HasPodOnLostNode)) {}

  std::vector<Trigger> FindAll() {
    for (const Trigger& trigger : evidence_.record.delayed) {
      if (StillHolds(trigger)) Keep(trigger);
    }
    for (const TaskState& task : evidence_.tasks) {
      for (int32_t index = 0; index < task.spec->replicas; ++index) LookAtPod(task, index);
      LookAtTask(task);
    }
    if (evidence_.stranded) Raise(nullptr, {.event = Event::kUnknown, .excused = recovering()});
    if (evidence_.record.generation != evidence_.job.generation && !evidence_.record.fates.empty()) {
      Raise(nullptr, {.event = Event::kJobUpdated});
    }
    std::ranges::stable_sort(found_, {}, &Trigger::due);
    return std::move(found_);
  }

 private:
  [[nodiscard]] bool StillHolds(const Trigger& trigger) const {
    if (trigger.task.empty()) return trigger.event != Event::kUnknown || evidence_.stranded;
    const Task* task = evidence_.job.FindTask(trigger.task);
    if (task == nullptr || trigger.index >= task->replicas) return false;
    const Replica& replica = evidence_.tasks[task - evidence_.job.tasks.data()].replicas[trigger.index];
    const bool recovered = replica.Is(PodPhase::kRunning) || replica.succeeded();
    return !replica.doomed &&
           !(recovered && (trigger.event == Event::kPodFailed || trigger.event == Event::kPodEvicted));
  }

  [[nodiscard]] bool IsCurrent(const Replica& replica) const {
    return replica.pod != nullptr && replica.pod->version >= evidence_.record.version;
  }

  [[nodiscard]] bool recovering() const { return evidence_.record.interrupted.has_value(); }

  // The members of a gang often fail because one of them has gone. A pod that was made since has no such excuse.
  [[nodiscard]] bool LostAPeer(const PodState& pod) const {
    return node_is_lost_ || pod.node_health != NodeHealth::kReady ||
           (recovering() && pod.created < *evidence_.record.interrupted);
  }

  // A rejection ends no Job. A pod that shows as failed restarts what a failure would, if no policy is for evictions.
  void LookAtEviction(const Task* task, const Replica& replica, int32_t index) {
    const Trigger trigger{.event = Event::kPodEvicted, .index = index, .excused = replica.interrupted()};
    const Policy* policy = PolicyFor(task, trigger);
    if (replica.pod != nullptr && replica.pod->failed_in_place &&
        (policy == nullptr || replica.pod->interruption == Interruption::kRejected)) {
      if (!IsRestart(policy)) policy = PolicyFor(task, {.event = Event::kPodFailed});
      if (!IsRestart(policy)) return;
    }
    Answer(policy, task, trigger, evidence_.now);
  }

  void LookAtPod(const TaskState& task, int32_t index) {
    const Replica& replica = task.replicas[index];
    if (replica.pod != nullptr && !IsCurrent(replica)) return;
    if (replica.evicted) LookAtEviction(task.spec, replica, index);
    if (replica.pod == nullptr) return;
    if (replica.failed()) {
      Raise(task.spec, {.event = Event::kPodFailed,
                        .index = index,
                        .exit_code = replica.pod->exit_code,
                        .excused = LostAPeer(*replica.pod)});
    } else if (replica.Is(PodPhase::kPending)) {
      // A creation time is rounded down to the second.
      Raise(task.spec, {.event = Event::kPodPending, .index = index, .excused = recovering()},
            replica.pod->created + std::chrono::seconds(1));
    }
  }

  void LookAtTask(const TaskState& task) {
    const auto current = [&](const Replica& replica) { return IsCurrent(replica); };
    if (task.succeeded == task.spec->replicas && std::ranges::any_of(task.replicas, current)) {
      Raise(task.spec, {.event = Event::kTaskCompleted});
    }
    const auto restarts_of = [&](const Replica& replica) {
      return IsCurrent(replica) && replica.present() != nullptr && !replica.pod->finished() ? replica.pod->restarts : 0;
    };
    int64_t restarts = 0;
    for (const Replica& replica : task.replicas) restarts += restarts_of(replica);
    if (task.spec->max_retry < 0 || restarts < task.spec->max_retry) return;
    const auto worst = std::ranges::max_element(task.replicas, {}, restarts_of);
    Raise(task.spec, {.event = Event::kTaskFailed,
                      .index = static_cast<int32_t>(worst - task.replicas.begin()),
                      .excused = LostAPeer(*worst->pod)});
  }

  [[nodiscard]] const Policy* PolicyFor(const Task* task, const Trigger& trigger) const {
    for (const std::vector<Policy>* list : {task != nullptr ? &task->policies : nullptr, &evidence_.job.policies}) {
      if (list == nullptr) continue;
      const auto first = std::ranges::find_if(*list, [&](const Policy& policy) { return Answers(policy, trigger); });
      if (first != list->end()) return &*first;
    }
    return nullptr;
  }

  void Raise(const Task* task, Trigger trigger, std::optional<Instant> since = std::nullopt) {
    const Policy* policy = PolicyFor(task, trigger);
    Answer(policy, task, std::move(trigger), since.value_or(evidence_.now));
  }

  void Answer(const Policy* policy, const Task* task, Trigger trigger, Instant since) {
    if (policy == nullptr || !HasEffect(policy->action, task)) return;
    if (task != nullptr) trigger.task = task->name;
    trigger.action = policy->action;
    trigger.due = since + policy->timeout.value_or(Duration::zero());
    Keep(std::move(trigger));
  }

  void Keep(Trigger trigger) {
    if (known_.emplace(trigger.event, trigger.task, trigger.index).second) found_.push_back(std::move(trigger));
  }

  const Evidence& evidence_;
  bool node_is_lost_;
  std::vector<Trigger> found_;
  std::set<std::tuple<Event, std::string, int32_t>> known_;
};

}  // namespace

std::vector<Trigger> TriggersOf(const Evidence& evidence) { return TriggerFinder(evidence).FindAll(); }

std::string Describe(const Job& job, const Trigger& trigger) {
  const Task* task = job.FindTask(trigger.task);
  const std::string pod = task != nullptr ? job.PodName(*task, trigger.index) : "";
  switch (trigger.event) {
    case Event::kPodFailed:
      return fmt::format("pod {} failed{}", pod,
                         trigger.exit_code == 0 ? "" : fmt::format(" with exit code {}", trigger.exit_code));
    case Event::kPodEvicted:
      return fmt::format("pod {} was {}", pod, trigger.excused ? "evicted or lost" : "deleted");
    case Event::kPodPending:
      return fmt::format("pod {} stayed pending", pod);
    case Event::kTaskCompleted:
      return fmt::format("task {} completed", trigger.task);
    case Event::kTaskFailed:
      return fmt::format("the containers of task {} restarted too often", trigger.task);
    case Event::kUnknown:
      return "part of the gang runs, and the rest cannot be placed";
    default:
      return "the spec was changed";
  }
}

}  // namespace berth::jobs
