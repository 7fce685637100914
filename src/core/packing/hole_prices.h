#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "core/packing/ask.h"

namespace berth::core::packing {

// What the free part of one accelerator is worth to the pods still to come.
//
// Demand falls into lots, by share and by the models allowed, and each lot has a price. A hole is worth the dearest way
// to fill it, smoothed so that a hole with many good fillings is worth a little more:
//
//   Z(h) = 1 + sum over the lots that fit of exp(price / t) * Z(h - size)        worth(h) = t * ln Z(h)
//
// The terms of that sum are also the odds of what fills the hole next, which gives the supply that each lot can expect
// from today's holes. A lot's price rises while its demand is above that, up to its size, and falls otherwise.
class HolePrices {
 public:
  // Moves the prices one step. `devices` is how much demand is still to come.
  void Update(std::span<const Trend> trends, std::span<const Room> rooms, double devices);

  // In devices.
  [[nodiscard]] double Worth(size_t model, int32_t hole) const {
    return model < worth_.size() ? worth_[model][StepOf(hole)] : 0;
  }

 private:
  static constexpr int32_t kSteps = 100;
  using Curve = std::array<double, kSteps + 1>;

  struct Lot {
    // How far its price is below its size.
    double discount = 0;
    double demand = 0;
    double supply = 0;
  };

  // Rounded down, so that shares that fit a hole together, such as 3/8 and 5/8, still do.
  static int32_t StepOf(int32_t thousandths) { return thousandths * kSteps / kWholeDevice; }
  void CountDemand(std::span<const Trend> trends, double devices);
  // Adds to each lot's supply, and returns the worth of each size of hole.
  Curve Flow(size_t model, Curve holes);

  // By the size on each model in steps, or zero.
  std::map<std::vector<int32_t>, Lot> lots_;
  std::vector<Curve> worth_;
};

}  // namespace berth::core::packing
