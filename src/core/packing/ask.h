#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

// Pods and nodes as packing sees them. Accelerators are in thousandths of a device, CPU in cores and memory in bytes.
namespace berth::core::packing {

inline constexpr int32_t kWholeDevice = 1000;

// What a pod takes of a node's accelerators: so much of each of so many.
struct Bite {
  int32_t count = 0;
  int32_t share = kWholeDevice;

  [[nodiscard]] int64_t volume() const { return int64_t{count} * share; }
  auto operator<=>(const Bite&) const = default;
};

struct Ask {
  // By model of accelerator, since 40Gi is all of one and half of another. The count is zero where it cannot run.
  std::vector<Bite> bites;
  double cpu = 0;
  double memory = 0;

  [[nodiscard]] Bite On(size_t model) const { return model < bites.size() ? bites[model] : Bite(); }
  auto operator<=>(const Ask&) const = default;
};

// What a node has free.
struct Room {
  size_t model = 0;
  double cpu = 0;
  double memory = 0;
  // Untouched accelerators, and what is left of each that is partly taken, in ascending order.
  int32_t whole = 0;
  std::span<const int32_t> holes;
  // How many nodes have just this.
  int32_t nodes = 1;

  [[nodiscard]] double Devices() const { return whole + (std::reduce(holes.begin(), holes.end(), 0.0) / kWholeDevice); }
};

// One shape of pod in the mix of demand.
struct Trend {
  Ask ask;
  // On the first model that it can use.
  Bite bite;
  // How many such pods come with each device's worth of demand.
  double rate = 0;

  [[nodiscard]] double weight() const { return rate * static_cast<double>(bite.volume()) / kWholeDevice; }
};

}  // namespace berth::core::packing
