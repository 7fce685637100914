#pragma once

#include <compare>
#include <cstdint>

#include "k8s/api/dra.h"

namespace berth::devices {

// Where a device sits in its node, from the attributes that its driver publishes. Devices that have a value in common
// share that part of the machine, whatever their drivers. Zero is unknown, and shared with none.
struct Location {
  uint32_t island = 0;
  uint32_t pcie_root = 0;
  uint32_t numa_node = 0;

  auto operator<=>(const Location&) const = default;
};

Location LocationOf(const api::Device& device);

}  // namespace berth::devices
