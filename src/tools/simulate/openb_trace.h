#pragma once

#include <string>

#include "base/result.h"
#include "tools/simulate/trace.h"

namespace berth::simulate {

// Makes a job of each openb pod, in the queue "default". It arrives at its creation_time, and once started runs for as
// long as it existed. A pod without a deletion_time never ends.
Result<Trace> ReadOpenbTrace(const std::string& nodes_path, const std::string& pods_path);

}  // namespace berth::simulate
