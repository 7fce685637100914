#pragma once

#include <string_view>

#include "base/result.h"
#include "core/engine/policy.h"
#include "k8s/api/manifest.h"
#include "tools/simulate/trace.h"

namespace berth::simulate {

// Annotations on a pod, its PodGroup or its workload, spelt as in "90m".
inline constexpr std::string_view kArrivalAnnotation = "berth.dev/arrival";
inline constexpr std::string_view kDurationAnnotation = "berth.dev/duration";

// Applies the manifests as `berth plan` does, and makes a job of each gang. Pods that have a node run from the start.
Result<Trace> TraceOfManifests(api::Manifests manifests, const core::Policy& policy);

}  // namespace berth::simulate
