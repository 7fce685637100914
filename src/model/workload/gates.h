#pragma once

#include <string_view>

#include "k8s/api/pod.h"

namespace berth::workload {

// A scheduling gate, and the annotation that asks the scheduler to lift it. It hides a pod from autoscalers for as long
// as its queue has no quota for it.
inline constexpr std::string_view kQueueGate = "scheduling.volcano.sh/queue-allocation-gate";

// Whether that is the pod's only gate, and so berth's to lift.
inline bool HasOnlyQueueGate(const api::Pod& pod) {
  if (pod.spec.gates.size() != 1 || pod.spec.gates.front() != kQueueGate) return false;
  const std::string* asked = Find(pod.meta.annotations, kQueueGate);
  return asked != nullptr && *asked == "true";
}

// Whether the pod waits for someone else to lift a gate.
inline bool IsGated(const api::Pod& pod) { return !pod.spec.gates.empty() && !HasOnlyQueueGate(pod); }

}  // namespace berth::workload
