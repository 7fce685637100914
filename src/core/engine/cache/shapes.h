#pragma once

#include <optional>

#include "core/engine/cache/part.h"

namespace berth::core {

// Also links the claim that serves the pod's extended resources, or would.
Shape::Key ShapeOf(Cache& cache, Pod& pod);
// What the pod is sure to be charged under the GPU keys.
Amounts LeastGpus(Cache& cache, const Pod& pod, const Amounts& requests);
// Whether a waiting pod's shape says otherwise, since the nodes have changed.
bool HasOutdatedGpus(Cache& cache, const Pod& pod);
// A PodGroup's minResources, with the GPUs that they come to on any node.
Amounts MinResourcesOf(Cache& cache, const api::PodGroupSpec& spec);
// What the requests are charged besides where DeviceClasses serve them.
Amounts ServedCharges(Cache& cache, const Amounts& requests);
// Why a waiting pod cannot be placed on any node.
std::optional<Refusal> BlockerOf(Cache& cache, const Pod& pod);

}  // namespace berth::core
