#pragma once

#include "k8s/api/pod.h"

namespace berth::workload {

// Whether any of its containers may have run. A pod stays Pending while an init container runs, or while one of several
// has yet to start, so one with more than one container counts from when its kubelet accepts it.
inline bool MayHaveStarted(const api::Pod& pod) {
  return pod.phase != api::Pod::Phase::kPending || (pod.started && pod.spec.containers.size() > 1);
}

}  // namespace berth::workload
