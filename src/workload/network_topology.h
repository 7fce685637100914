#pragma once

#include <optional>

#include "api/scheduling.h"
#include "base/result.h"

namespace berth::workload {

// The topology that a pod without a PodGroup asks for, through Volcano's annotations.
Result<std::optional<api::NetworkTopology>> TopologyNamedBy(const api::Meta& pod);

}  // namespace berth::workload
