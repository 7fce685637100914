#pragma once

#include <cstddef>
#include <string>

#include "base/result.h"
#include "tools/simulate/trace.h"

namespace berth::simulate {

// How many servers the public trace of InfiniteHBD covers. It lists only those that failed.
inline constexpr size_t kFaultTraceServers = 400;

// Reads node faults in the form of InfiniteHBD's trace, and gives those from `from` on to the trace's nodes. If every
// node_id is the name of a node, it means that node. Otherwise the ids are spread evenly over kFaultTraceServers, and
// the nodes with accelerators stand for those in turn.
Result<> AddFaults(const std::string& path, Duration from, Trace& trace);

}  // namespace berth::simulate
