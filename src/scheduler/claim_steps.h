#pragma once

#include <string_view>
#include <vector>

#include "core/engine/effects.h"
#include "k8s/api/dra.h"
#include "scheduler/live_names.h"

// The next write that a ResourceClaim needs, given the claim as last seen, or null if there is none.
namespace berth::scheduler {

// What one Start wants of one claim.
struct ClaimWork {
  core::ClaimUse use;
  std::vector<api::Ref> pods;
  // That of the first pod, within the Start.
  const core::Binding* binding = nullptr;
  // It had users already. Kubernetes frees a claim only as it takes the last of those off itself.
  bool found_reserved = false;
  // Its devices did not become ready, so its allocation is of no use to anyone.
  bool spoilt = false;
};

// One for each distinct claim, ordered by key.
std::vector<ClaimWork> ClaimWorkOf(const core::Start& start);

// Creation if need be, the finalizer, then the allocation and the reservations in one write.
Step ReserveClaim(const api::ResourceClaim* claim, const ClaimWork& work, std::string_view api_version, Instant now);

// Takes back the reservations of `work.pods`. If nobody else has one, also what the Start allocated, created or
// found reserved.
Step UnreserveClaim(const api::ResourceClaim* claim, const ClaimWork& work);

// Clears the allocation and every reservation.
Write Deallocate(const api::ResourceClaim& claim);
// Drops the finalizer of a claim that has no allocation, and then, if `remove`, the claim.
Step TidyClaim(const api::ResourceClaim* claim, bool remove);

// Whether every device of the reserved claim meets its binding conditions. An error if one never will.
Result<bool> DevicesAreReady(const api::ResourceClaim* claim, const ClaimWork& work);

}  // namespace berth::scheduler
