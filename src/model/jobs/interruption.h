#pragma once

#include <cstdint>

#include "k8s/api/json.h"

namespace berth::jobs {

// How the cluster, and not the pod itself, has ended a pod.
enum class Interruption : uint8_t {
  kNone,
  // It was evicted, or lost its node or a device.
  kDisrupted,
  // Its kubelet would not take it.
  kRejected,
};

// From a pod's `status`. Throws FieldError.
Interruption InterruptionIn(api::Json status);

}  // namespace berth::jobs
