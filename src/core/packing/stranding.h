#pragma once

#include <span>
#include <vector>

#include "core/packing/ask.h"

namespace berth::core::packing {

// How many of a node's free accelerators would be left over if it were filled with one shape of pod until its CPU or
// memory ran out, averaged over the shapes of greatest volume. A part of a pod counts, since real nodes hold a blend.
class Stranding {
 public:
  // Modest pods, which need less CPU and memory for a device than `rooms` have, count beside the trends by `doubt`.
  void Update(std::span<const Trend> trends, std::span<const Room> rooms, double doubt);

  // In devices, as is `devices`.
  [[nodiscard]] double Of(double devices, double cpu, double memory) const;

 private:
  struct Appetite {
    double weight = 0;
    double devices_per_cpu = 0;
    double devices_per_byte = 0;
  };

  void Add(double weight, double devices, double cpu, double memory);

  std::vector<Appetite> appetites_;
};

}  // namespace berth::core::packing
