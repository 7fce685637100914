#pragma once

#include "core/engine/effects.h"
#include "scheduler/context.h"

namespace berth::scheduler {

// Keeps the evictions of `plan` from counting as failures of Jobs and RayJobs. It comes before the first of them, since
// a pod's peers may crash as soon as it goes. A write that fails is logged, and stops no eviction.
Task<> SpareRetries(Context context, const core::EvictionPlan* plan);

}  // namespace berth::scheduler
