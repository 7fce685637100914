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

// What each pod of a task will ask for.
struct Shape {
  // As JSON.
  std::string pod;
  api::ResourceList requests;
};

// `pod` is the task's sample, at best as an API server would store it.
Shape ShapeOf(const Task& task, const std::string& pod);

// A Job's tasks as the scheduler is to see them.
struct Description {
  // Stands for the spec and the cluster's defaults that the shapes come from.
  uint64_t source = 0;
  // In the order of the tasks.
  std::vector<Shape> shapes;
};

// With nothing that a cluster would add.
Description DescriptionByTemplates(const Job& job);

// The PodGroup, as JSON.
std::string GroupOf(const Job& job, const Minimum& minimum, const Description& description);

// Whether `stored` was last made to ask for `minimum` by a description from that source.
bool IsUpToDate(const api::PodGroup& stored, const Minimum& minimum, uint64_t source);

// A merge patch that brings `stored` up to date.
std::string GroupPatch(const Job& job, const Minimum& minimum, const Description& description,
                       const api::PodGroup& stored);

// A merge patch after which the group asks for nothing.
std::string SetAsidePatch(const api::PodGroup& stored);

}  // namespace berth::jobs
