#pragma once

#include <cstdint>
#include <vector>

#include "model/jobs/job.h"
#include "model/jobs/pod_state.h"
#include "model/jobs/record.h"

namespace berth::jobs {

// One place in a task, by its pod and the record together.
struct Replica {
  // Null if it has none.
  const PodState* pod = nullptr;
  Fate fate = Fate::kUnmade;
  // Its pod was taken away before it had finished, and the record does not say so yet.
  bool evicted = false;
  // A restart that is under way gives it up.
  bool doomed = false;

  // Its pod, unless that is leaving.
  [[nodiscard]] const PodState* present() const { return pod != nullptr && pod->present() && !doomed ? pod : nullptr; }
  [[nodiscard]] bool Is(PodPhase phase) const { return present() != nullptr && pod->phase == phase; }
  // A pod that left while no berth ran shows no cause, and berth may well have evicted it.
  [[nodiscard]] bool interrupted() const { return evicted && (pod == nullptr || pod->interrupted()); }
  [[nodiscard]] bool succeeded() const { return fate == Fate::kSucceeded; }
  [[nodiscard]] bool failed() const { return fate == Fate::kFailed || Is(PodPhase::kFailed); }
  [[nodiscard]] bool vacant() const {
    return fate == Fate::kUnmade && (pod == nullptr || pod->presence == Presence::kGone);
  }
};

struct TaskState {
  const Task* spec = nullptr;
  std::vector<Replica> replicas;
  int32_t succeeded = 0;
  int32_t failed = 0;
  // Its pods may be made: it depends on nothing that is not ready, or has begun.
  bool open = true;
};

// In the order of the spec. The result points into `job` and `pods`.
std::vector<TaskState> Survey(const Job& job, const Record& record, const PodStates& pods);

// Record::fates for those tasks.
StringMap<std::vector<Fate>> FatesOf(const std::vector<TaskState>& tasks);

}  // namespace berth::jobs
