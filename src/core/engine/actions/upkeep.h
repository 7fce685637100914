#pragma once

#include <cstdint>

#include "core/engine/actions/context.h"
#include "core/engine/actions/evict.h"

// What is owed to a gang apart from its turn in line.
namespace berth::core {

// Evicts the rest of a gang that has been below its minimum for too long.
void ReleaseIfBroken(Context& context, Evictor& evictor, GangInfo& gang);

// Evicts pods that have run for longer than their queue allows.
void EnforceRunTime(Context& context, Evictor& evictor, GangInfo& gang);

enum class Stale : uint8_t {
  // Those that a scheduler allocated for pods that cannot be placed at all.
  kOfBlockedPods,
  // Those that a scheduler allocated.
  kOurs,
  // Those that anyone allocated, since they may be what keeps the gang from fitting.
  kAll,
};

// Asks for the claim's deallocation, again every so often for the gang's sake. With `remove`, for its deletion too.
void AskToRelease(Context& context, GangInfo& gang, Claim& claim, bool remove);

// Asks for the removal of the claims that served the extended resources of its finished pods. Kubernetes 1.34 frees
// them only when the pod is deleted.
void RemoveSpentClaims(Context& context, GangInfo& gang);

// Asks for the deallocation of claims that only this gang's waiting pods use.
void ReleaseStaleClaims(Context& context, GangInfo& gang, Stale which);

}  // namespace berth::core
