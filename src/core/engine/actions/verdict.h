#pragma once

#include <optional>
#include <string_view>

#include "core/engine/actions/context.h"

// From the refusal of one pod to the verdict on its gang, and to what must change before it is tried again.
namespace berth::core {

inline constexpr std::string_view kSubgroupIncomplete = "the pod's subgroup has too few pods that can start";

// For a refusal that names a limit.
EquivalenceClass::Sleep SleepUnder(const GangInfo& gang, Refusal refusal);

// A want of quota goes before a want of room, so that no node is bought for a gang that
// could not use it.
EquivalenceClass::Sleep Diagnose(Context& context, const GangInfo& gang, Refusal refusal);

// Equal whenever the rules between pods say the same of the gang's waiting pods. Nothing if more than those rules can
// refuse them personally.
std::optional<uint64_t> NeighbourState(Ledger& ledger, const GangInfo& gang);

// Makes a want of room hopeless if the equivalence class's gangs could not fit the empty cluster.
void CheckEmptyCluster(Context& context, EquivalenceClass& equals, EquivalenceClass::Sleep& sleep);

}  // namespace berth::core
