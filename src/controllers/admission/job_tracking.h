#pragma once

#include <string_view>

#include "k8s/api/meta.h"
#include "k8s/runtime/write.h"

// Kubernetes' Job controller counts how a pod ends only while the pod has the tracking finalizer. It removes that from
// the pods of a Job that is suspended, and berth does the same for a pod that is interrupted.
namespace berth::admission {

// On a pod: "true" while berth has removed that finalizer, and "false" if its eviction is its own fault.
inline constexpr std::string_view kInterrupted = "berth.dev/interrupted";

bool IsTracked(const api::Meta& pod);

// Both fail with 409 if the pod has changed, so that no pod that the Job has counted is tracked again.
live::Write Untrack(const api::Meta& pod);
live::Write TrackAgain(const api::Meta& pod);

}  // namespace berth::admission
