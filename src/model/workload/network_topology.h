#pragma once

#include <optional>

#include "base/result.h"
#include "k8s/api/scheduling.h"

namespace berth::workload {

// The topology that a pod without a PodGroup asks for, through Volcano's annotations.
Result<std::optional<api::NetworkTopology>> TopologyNamedBy(const api::Meta& pod);

}  // namespace berth::workload
