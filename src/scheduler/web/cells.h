#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/engine/overview.h"

// Accelerators one by one, whether a device plugin or DRA offers them. Amounts are in thousandths.
namespace berth::web {

inline constexpr int64_t kWholeDevice = 1000;

// Refers to the NodeView.
struct Cell {
  struct Part {
    // Null for a claim that no pod here uses.
    const core::Tenant* tenant = nullptr;
    int64_t used = 0;
  };

  // Null for a device plugin's, which has no name.
  const devices::DeviceState* device = nullptr;
  // One for each user. Empty if it is free.
  std::vector<Part> parts;
};

// A partition has no cell: it shows as use of the whole. Of a device plugin's, at most 128 have one.
std::vector<Cell> CellsOf(const core::NodeView& node);

struct Tally {
  int64_t allocated = 0;
  int64_t free = 0;
  // Unused, but tainted or on a node that is closed or restricted.
  int64_t unavailable = 0;
  // The part of `free` that is on nodes which are not wholly free.
  int64_t scattered = 0;
};

Tally TallyOf(std::span<const core::NodeView> nodes);

}  // namespace berth::web
