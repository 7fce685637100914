#include "model/jobs/progress.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_set>

#include "model/jobs/names.h"

namespace berth::jobs {
namespace {

int32_t& CountOf(Counts& counts, PodPhase phase) {
  switch (phase) {
    case PodPhase::kPending:
      return counts.pending;
    case PodPhase::kRunning:
      return counts.running;
    case PodPhase::kSucceeded:
      return counts.succeeded;
    case PodPhase::kFailed:
      return counts.failed;
    default:
      return counts.unknown;
  }
}

Outcome TooFewSucceeded(std::string_view whose, int32_t succeeded, int32_t needed) {
  return {.phase = Phase::kFailed,
          .reason = "TooFewSucceeded",
          .message = fmt::format("{} of {} pods succeeded, and it needs {}", succeeded, whose, needed)};
}

const TaskState* FirstBlocked(const std::vector<TaskState>& tasks) {
  const auto found =
      std::ranges::find_if(tasks, [](const TaskState& task) { return !task.open && task.spec->replicas > 0; });
  return found == tasks.end() ? nullptr : &*found;
}

const api::Condition* Unschedulable(const api::PodGroup& group) {
  const auto found = std::ranges::find_if(group.status.conditions, [](const api::Condition& each) {
    return each.type == "Unschedulable" && each.status == "True";
  });
  return found == group.status.conditions.end() ? nullptr : &*found;
}

}  // namespace

void Count(const std::vector<TaskState>& tasks, const PodStates& pods, Status& status) {
  status.counts = {};
  status.task_counts.clear();
  for (const auto& [name, pod] : pods) {
    if (pod.presence == Presence::kTerminating) ++status.counts.terminating;
    if (pod.present()) ++CountOf(status.counts, pod.phase);
  }
  for (const TaskState& task : tasks) {
    for (const Replica& replica : task.replicas) {
      const bool present = replica.pod != nullptr && replica.pod->present();
      if (!present && !replica.succeeded() && !replica.failed()) continue;
      const PodPhase phase = present               ? replica.pod->phase
                             : replica.succeeded() ? PodPhase::kSucceeded
                                                   : PodPhase::kFailed;
      if (!present) ++CountOf(status.counts, phase);
      ++status.task_counts[task.spec->name][std::string(NameOf(phase))];
    }
  }
}

std::optional<Outcome> OutcomeOf(const Job& job, const std::vector<TaskState>& tasks, bool running) {
  int32_t succeeded = 0;
  bool over = job.replicas() > 0;
  for (const TaskState& task : tasks) {
    succeeded += task.succeeded;
    over = over && (!task.open || task.succeeded + task.failed == task.spec->replicas);
  }
  if (job.min_success && succeeded >= *job.min_success && (running || over)) return Outcome();
  if (!over) return std::nullopt;
  if (const TaskState* blocked = FirstBlocked(tasks)) {
    return Outcome{
        .phase = Phase::kFailed,
        .reason = "DependencyFailed",
        .message = fmt::format("task {} can never start, since what it depends on has failed", blocked->spec->name)};
  }
  for (const TaskState& task : tasks) {
    if (job.min_available < job.task_minimums() || task.succeeded >= task.spec->min_available) continue;
    return TooFewSucceeded(fmt::format("task {}'s", task.spec->name), task.succeeded, task.spec->min_available);
  }
  const int32_t needed = std::max(job.min_success.value_or(0), job.min_available);
  return succeeded < needed ? TooFewSucceeded("its", succeeded, needed) : Outcome();
}

std::string DescribeBlockedTask(const Job& job, const std::vector<TaskState>& tasks) {
  const TaskState* blocked = FirstBlocked(tasks);
  if (blocked == nullptr) return "";
  const Task& task = *blocked->spec;
  std::vector<std::string_view> names(task.depends_on.size());
  std::ranges::transform(task.depends_on, names.begin(),
                         [&](size_t other) -> std::string_view { return job.tasks[other].name; });
  return fmt::format("task {} waits for the pods of {} to be ready", task.name,
                     fmt::join(names, task.depends_on_any ? " or " : " and "));
}

std::vector<std::string> PodsToDismiss(const Job& job, const std::vector<TaskState>& tasks, const PodStates& pods) {
  std::vector<std::string> names;
  if (job.unusable) return names;
  std::unordered_set<const PodState*> wanted;
  for (const TaskState& task : tasks) {
    for (const Replica& replica : task.replicas) {
      if (replica.pod != nullptr && !replica.doomed) wanted.insert(replica.pod);
    }
  }
  for (const auto& [name, pod] : pods) {
    if (pod.present() && !wanted.contains(&pod)) names.push_back(name);
  }
  return names;
}

bool GivesUpGroup(const Record& record) {
  return std::ranges::any_of(record.restarting,
                             [](const Scope& scope) { return scope.task.empty() && !scope.excused; });
}

bool RestartsWhole(const Record& record) {
  return std::ranges::any_of(record.restarting, [](const Scope& scope) { return scope.task.empty(); });
}

bool HasRun(const Status& status) {
  return std::ranges::count(status.conditions, Phase::kRunning, &Transition::phase) > 0;
}

bool IsSetAside(const api::PodGroup& group) { return group.meta.annotations.contains(kSetAsideKey); }

bool IsStranded(const api::PodGroup& group) {
  const api::Condition* condition = Unschedulable(group);
  return !IsSetAside(group) && group.status.phase == "Unknown" && condition != nullptr &&
         condition->reason != "NotEnoughTasks";
}

std::string_view CauseOfWait(const api::PodGroup& group) {
  const api::Condition* condition = Unschedulable(group);
  if (condition == nullptr) return {};
  const std::string_view message = condition->message;
  return message.substr(0, std::min(message.find("; number "), message.find("; behind ")));
}

bool DiffersOnlyInNumbers(std::string a, std::string b) {
  for (std::string* text : {&a, &b}) std::erase_if(*text, [](char each) { return each >= '0' && each <= '9'; });
  return a == b;
}

}  // namespace berth::jobs
