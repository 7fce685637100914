#pragma once

#include <cstddef>
#include <span>
#include <string>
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

// Adds to `chosen` from the `free` IDs, such as "GPU-a::2", until it has `size`. They are of different GPUs as far as
// that can be, and of those with the most replicas free.
std::vector<std::string> PreferredReplicas(std::vector<std::string> free, std::vector<std::string> chosen, size_t size);

}  // namespace berth::agent::plugin
