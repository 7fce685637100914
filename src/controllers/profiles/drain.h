#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "controllers/profiles/rollout.h"
#include "k8s/runtime/controller.h"

namespace berth::profiles {

// Lists the node's pods afresh, which costs less than watching every pod for the few nodes that are drained.
live::Task<Result<Occupancy>> ReadOccupancy(const live::Services* services, std::string node);

// Asks for each pod's eviction. That a disruption budget refuses one is no failure.
live::Task<Result<>> Evict(const live::Services* services, std::vector<api::Ref> pods);

}  // namespace berth::profiles
