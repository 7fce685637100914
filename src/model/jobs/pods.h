#pragma once

#include <cstdint>
#include <string>

#include "model/jobs/job.h"
#include "model/jobs/status.h"

namespace berth::jobs {

// The pod for one replica, as JSON, with all that Volcano's controller and the Job's plugins would add.
std::string PodOf(const Job& job, const Task& task, int32_t index, const Status& status);

// A pod of the task without the plugins' lists of hosts, so it is cheap to make, and is scheduled as the real ones are.
std::string SampleOf(const Job& job, const Task& task);

// Equal for tasks whose pods differ in nothing that an API server's defaults depend on, or set.
std::string LikenessOf(const Job& job, const Task& task);

}  // namespace berth::jobs
