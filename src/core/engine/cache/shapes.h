#pragma once

#include <optional>

#include "core/engine/cache/part.h"

namespace berth::core {

// Also links the claim that serves the pod's extended resources, or would.
Shape::Key ShapeOf(Cache& cache, Pod& pod);
// What the requests are charged besides where DeviceClasses serve them.
Amounts ServedCharges(Cache& cache, const Amounts& requests);
// Why a waiting pod cannot be placed on any node.
std::optional<Refusal> BlockerOf(Cache& cache, const Pod& pod);

}  // namespace berth::core
