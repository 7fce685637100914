#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/jobs/group.h"
#include "model/jobs/lifecycle.h"
#include "model/jobs/vacancies.h"

namespace berth::jobs {

// The writes that a Job's status calls for, in the order in which they are made. Each is safe to repeat.
struct Chores {
  // Pods to delete, by name.
  std::vector<std::string> dismiss;
  // Deleted pods whose kubelet cannot confirm that, and whose time is up.
  std::vector<std::string> give_up;
  bool drop_group = false;
  // Make the PodGroup ask for nothing.
  bool set_group_aside = false;
  // Delete the plugins' objects.
  bool withdraw = false;
  // Delete the Job.
  bool expire = false;

  // The Job has no pod that is yet to finish, so nothing depends on its PodGroup.
  bool bare = false;
  // Make the plugins' objects and the volume claims, or bring them up to date.
  bool provision = false;
  // The PodGroup is to exist, and to ask for this.
  std::optional<Minimum> group;
  Vacancies create;
};

// `status` is that of a Verdict that is not decisive.
Chores ChoresOf(const Job& job, const Status& status, const Observed& observed, const Priorities& priorities,
                Instant now);

}  // namespace berth::jobs
