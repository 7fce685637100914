#pragma once

#include <cstdint>
#include <string>

#include "model/jobs/job.h"
#include "model/jobs/status.h"

namespace berth::jobs {

// The pod for one replica, as JSON, with all that Volcano's controller and the Job's plugins would add.
std::string PodOf(const Job& job, const Task& task, int32_t index, const Status& status);

}  // namespace berth::jobs
