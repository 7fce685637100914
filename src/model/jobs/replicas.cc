#include "model/jobs/replicas.h"

#include <algorithm>
#include <utility>

namespace berth::jobs {
namespace {

// A pod that the cluster has failed is replaced once it is deleted, so its failure is not recorded.
Fate FateByPod(const PodState& pod) {
  if (pod.phase == PodPhase::kSucceeded) return Fate::kSucceeded;
  return pod.phase == PodPhase::kFailed && !pod.disrupted ? Fate::kFailed : Fate::kMade;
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

bool IsOpen(const TaskState& task, const std::vector<TaskState>& all) {
  const std::vector<size_t>& needs = task.spec->depends_on;
  if (needs.empty()) return true;
  if (std::ranges::any_of(task.replicas, [](const Replica& each) { return each.fate != Fate::kUnmade; })) return true;
  const auto dependable = [&](size_t other) { return IsDependable(all[other]); };
  return task.spec->depends_on_any ? std::ranges::any_of(needs, dependable) : std::ranges::all_of(needs, dependable);
}

}  // namespace

std::vector<TaskState> Survey(const Job& job, const Record& record, const PodStates& pods) {
  std::vector<TaskState> tasks;
  for (const Task& spec : job.tasks) {
    TaskState task{.spec = &spec};
    for (int32_t index = 0; index < spec.replicas; ++index) {
      const PodState* pod = pods.empty() ? nullptr : Find(pods, job.PodName(spec, index));
      Replica replica = ReplicaOf(pod, record.FateOf(spec.name, index));
      const auto dooms = [&](const Scope& scope) {
        return scope.Covers(spec.name, index) && !(scope.spares_succeeded && replica.succeeded());
      };
      if (std::ranges::any_of(record.restarting, dooms)) replica = {.pod = pod, .doomed = true};
      task.succeeded += replica.succeeded() ? 1 : 0;
      task.failed += replica.failed() ? 1 : 0;
      task.replicas.push_back(replica);
    }
    tasks.push_back(std::move(task));
  }
  for (TaskState& task : tasks) task.open = IsOpen(task, tasks);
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
