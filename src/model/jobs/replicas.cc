#include "model/jobs/replicas.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

namespace berth::jobs {
namespace {

// A pod that the cluster has failed is replaced, so its failure is not recorded.
Fate FateByPod(const PodState& pod) {
  if (pod.phase == PodPhase::kSucceeded) return Fate::kSucceeded;
  return pod.phase == PodPhase::kFailed && pod.interruption == Interruption::kNone ? Fate::kFailed : Fate::kMade;
}

Replica ReplicaOf(const PodState* pod, Fate recorded) {
  if (pod != nullptr && pod->present()) return {.pod = pod, .fate = FateByPod(*pod)};
  if (recorded == Fate::kSucceeded || recorded == Fate::kFailed) return {.pod = pod, .fate = recorded};
  if (recorded == Fate::kUnmade && (pod == nullptr || !pod->unsettled)) return {.pod = pod};
  const Fate fate = pod != nullptr ? FateByPod(*pod) : Fate::kMade;
  return {.pod = pod, .fate = fate == Fate::kMade ? Fate::kUnmade : fate, .evicted = fate == Fate::kMade};
}

bool IsDependable(const TaskState& task) {
  const auto ready = std::ranges::count_if(task.replicas, [](const Replica& replica) {
    return replica.succeeded() || (replica.present() != nullptr && replica.pod->ready);
  });
  return ready >= task.spec->min_available;
}

bool IsOpen(const TaskState& task, const std::vector<bool>& dependable) {
  const std::vector<size_t>& needs = task.spec->depends_on;
  if (needs.empty()) return true;
  if (std::ranges::any_of(task.replicas, [](const Replica& each) { return each.fate != Fate::kUnmade; })) return true;
  const auto is_met = [&](size_t other) { return dependable[other]; };
  return task.spec->depends_on_any ? std::ranges::any_of(needs, is_met) : std::ranges::all_of(needs, is_met);
}

// From the pods, since an elastic task has far fewer of those than it has replicas.
void AttachPods(const Job& job, const PodStates& pods, TaskState& task) {
  const std::string prefix = fmt::format("{}-{}-", job.meta.name, task.spec->name);
  for (auto at = pods.lower_bound(prefix); at != pods.end() && at->first.starts_with(prefix); ++at) {
    const std::string_view digits = std::string_view(at->first).substr(prefix.size());
    size_t index = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), index);
    const bool canonical = error == std::errc() && end == digits.end() && (digits.size() == 1 || digits[0] != '0');
    if (canonical && index < task.replicas.size()) task.replicas[index].pod = &at->second;
  }
}

void Doom(const Scope& scope, TaskState& task) {
  if (!scope.task.empty() && scope.task != task.spec->name) return;
  for (int32_t index = scope.first; index <= std::min(scope.last, task.spec->replicas - 1); ++index) {
    Replica& replica = task.replicas[index];
    if (!scope.spares_succeeded || !replica.succeeded()) replica = {.pod = replica.pod, .doomed = true};
  }
}

TaskState SurveyTask(const Job& job, const Task& spec, const Record& record, const PodStates& pods) {
  TaskState task{.spec = &spec, .replicas = std::vector<Replica>(spec.replicas)};
  AttachPods(job, pods, task);
  const std::span<const Fate> fates = record.FatesOf(spec.name);
  for (size_t i = 0; i < task.replicas.size(); ++i) {
    Replica& replica = task.replicas[i];
    if (replica.pod != nullptr || i < fates.size()) replica = ReplicaOf(replica.pod, FateAt(fates, i));
  }
  for (const Scope& scope : record.restarting) Doom(scope, task);
  for (const Replica& replica : task.replicas) {
    task.succeeded += replica.succeeded() ? 1 : 0;
    task.failed += replica.failed() ? 1 : 0;
  }
  return task;
}

}  // namespace

std::vector<TaskState> Survey(const Job& job, const Record& record, const PodStates& pods) {
  std::vector<TaskState> tasks;
  std::vector<bool> dependable;
  for (const Task& spec : job.tasks) {
    tasks.push_back(SurveyTask(job, spec, record, pods));
    dependable.push_back(IsDependable(tasks.back()));
  }
  for (TaskState& task : tasks) task.open = IsOpen(task, dependable);
  return tasks;
}

StringMap<std::vector<Fate>> FatesOf(const std::vector<TaskState>& tasks) {
  StringMap<std::vector<Fate>> all;
  for (const TaskState& task : tasks) {
    std::vector<Fate> fates(task.replicas.size());
    std::ranges::transform(task.replicas, fates.begin(), &Replica::fate);
    while (!fates.empty() && fates.back() == Fate::kUnmade) fates.pop_back();
    if (!fates.empty()) all[task.spec->name] = std::move(fates);
  }
  return all;
}

}  // namespace berth::jobs
