#pragma once

#include <string_view>

#include "core/engine/effects.h"
#include "k8s/api/pod.h"
#include "scheduler/live_names.h"

// The next write that a pod needs, given the pod as last seen, or null if it is gone.
namespace berth::scheduler {

// An error if the pod can no longer be bound to the node.
Result<> CheckBindable(const api::Pod* pod, std::string_view node);

Step BindPod(const api::Pod* pod, std::string_view node);
// Only for a pod whose one gate is the queue's.
Write LiftQueueGate(const api::Pod& pod);

// Through the Eviction API, with the pod's own grace period.
Step EvictPod(const api::Pod* pod, const core::Eviction& eviction);
// Sets the condition that the Eviction API would, so that controllers can tell a forced eviction from a failure.
Step MarkDisrupted(const api::Pod* pod, const core::Eviction& eviction, Instant now);

// Tells the kubelet which claim serves the pod's extended resources, or that none does any more.
Step NameExtendedClaim(const api::Pod* pod, const core::ClaimUse& use);
Step ForgetExtendedClaim(const api::Pod* pod, std::string_view claim);

}  // namespace berth::scheduler
