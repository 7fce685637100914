#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/engine/actions/context.h"

// Takes back what admitted gangs hold for pods that do not exist yet, on the terms on which pods are evicted.
namespace berth::core {

Amounts HeldWithoutPods(const GangInfo& gang);

// Whether any such hold takes its queue above what it deserves.
bool AnyHoldBorrows(Context& context);

// The holders that must give way to the gang, the first to go first.
std::vector<GangInfo*> HoldsAgainst(Context& context, const GangInfo& gang, bool reclaim, bool preempt);

// The few of them without which `succeeds` returns true. Empty if it does not even without all. Changes nothing.
std::vector<GangInfo*> HoldsInTheWay(Ledger& ledger, std::span<GangInfo* const> holders,
                                     const std::function<bool()>& succeeds);

void RevokeHold(Context& context, GangInfo& holder);

}  // namespace berth::core
