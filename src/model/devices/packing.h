#pragma once

#include <span>
#include <vector>

#include "model/devices/pool.h"

namespace berth::devices {

// A device that draws on shared counters, and what it adds to some total.
struct Partition {
  const std::vector<CounterDraw>* draws = nullptr;
  Quantity worth;
};

// The most that partitions which fit the unused counters together are worth, by the best of a few greedy packings.
// It never exceeds the true maximum.
Quantity BestPacking(std::span<const Partition> partitions, std::span<const Counter> counters);

}  // namespace berth::devices
