#pragma once

#include <string_view>

#include "core/constraints/volumes.h"
#include "k8s/api/storage.h"
#include "scheduler/live_names.h"

// The next write that an unbound volume claim needs, given the objects as last seen, or null if they are gone. The
// volume controller and the provisioner do the rest, and none of it can be undone.
namespace berth::scheduler {

// Reserves an existing volume for the claim.
Step ReserveVolume(const api::PersistentVolume* volume, const api::Ref& claim);

// Asks for a volume to be provisioned on the node. Every pod that shares the claim names the same one.
Step SelectNode(const api::PersistentVolumeClaim* claim, std::string_view node);

// Whether the claim is bound, after one of the above. `volume` is the reserved one, if any. An error if the claim
// will not be bound as planned.
Result<bool> VolumeIsBound(const api::PersistentVolumeClaim* claim, const api::PersistentVolume* volume,
                           const core::VolumeBinding& plan);

}  // namespace berth::scheduler
