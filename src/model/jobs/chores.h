#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/jobs/group.h"
#include "model/jobs/lifecycle.h"

namespace berth::jobs {

struct Vacancy {
  const Task* task = nullptr;
  int32_t index = 0;
};

// The writes that a Job's status calls for, in the order in which they are made. Each is safe to repeat.
struct Chores {
  // Pods to delete, by name.
  std::vector<std::string> dismiss;
  bool drop_group = false;
  // Delete the plugins' objects.
  bool withdraw = false;
  // Delete the Job.
  bool expire = false;

  // Ask whether the API server would take a pod of each task.
  bool rehearse = false;
  // Make the plugins' objects and the volume claims, or bring them up to date.
  bool provision = false;
  // The PodGroup is to exist, and to ask for this.
  std::optional<Minimum> group;
  std::vector<Vacancy> create;
};

// `status` is that of a Verdict that is not decisive.
Chores ChoresOf(const Job& job, const Status& status, const Observed& observed, const Priorities& priorities,
                Instant now);

}  // namespace berth::jobs
