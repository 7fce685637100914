#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "agent/nvml/gpu.h"

namespace berth::agent::plugin {

// How well two GPUs are joined. One NVLink, direct or through NVSwitches, outweighs any PCIe path.
int Closeness(const nvml::Gpu& a, const nvml::Gpu& b);

// Chooses `size` of the `free` GPUs, among them the first `required`, and gives their positions in order.
//
// The best set has the highest sum of closeness over its pairs. Among equals, it has the weakest ties to the GPUs that
// stay free, which keeps their groups whole. A set is grown from each GPU and each pair, and then improved by
// exchanges, so the time is polynomial.
std::vector<size_t> PreferredGpus(std::span<const nvml::Gpu* const> free, size_t required, size_t size);

}  // namespace berth::agent::plugin
