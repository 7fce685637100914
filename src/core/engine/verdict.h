#pragma once

#include <optional>
#include <string_view>

#include "core/engine/context.h"

// From the refusal of one pod to the verdict on its gang, and to what must change before it is tried again.
namespace berth::core {

inline constexpr std::string_view kSubgroupIncomplete = "its subgroup has too few pods that can start";

// The nearest queue, itself included, whose capability is less than the amount. Null if there is none.
const Queue* CeilingBelow(const Queue& queue, const Amount& amount);

// For a refusal that names a limit.
Cohort::Sleep SleepUnder(const Entrant& gang, Refusal refusal);

// A want of quota goes before a want of room, so that no node is bought for a gang that
// could not use it.
Cohort::Sleep Diagnose(Context& context, const Entrant& gang, Refusal refusal);

// Makes a want of room hopeless if the cohort's gangs could not fit the empty cluster.
void CheckEmptyCluster(Context& context, Cohort& cohort, Cohort::Sleep& sleep);

}  // namespace berth::core
