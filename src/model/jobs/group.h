#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "k8s/api/scheduling.h"
#include "model/jobs/replicas.h"

namespace berth::jobs {

// The value of each PriorityClass.
using Priorities = StringMap<int32_t>;

// What a Job asks of the scheduler just now. Pods that wait for another task, or that have ended for good and no longer
// count for the scheduler, are left out: the gang could otherwise never be whole.
struct Minimum {
  struct OfTask {
    // Its entry in minTaskMember, and the complete partitions that it needs.
    int32_t least = 0;
    int32_t partitions = 0;
    // Its pods among minMember, and among those that minResources holds room for.
    int32_t members = 0;
    int32_t reserved = 0;

    bool operator==(const OfTask&) const = default;
  };

  std::vector<OfTask> tasks;

  bool operator==(const Minimum&) const = default;
};

Minimum MinimumOf(const Job& job, const std::vector<TaskState>& tasks, const Priorities& priorities);

// The PodGroup, as JSON.
std::string GroupOf(const Job& job, const Minimum& minimum);

// A merge patch that makes `stored` ask for `minimum`, or nothing if it does.
std::optional<std::string> GroupPatch(const Job& job, const Minimum& minimum, const api::PodGroup& stored);

}  // namespace berth::jobs
