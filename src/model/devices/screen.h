#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "model/devices/demand.h"
#include "model/devices/inventory.h"
#include "model/devices/view.h"

// Whether one device suits one request, leaving other requests aside, and the words for why too few do.
namespace berth::devices {

// The first hurdle at which a device falls, in the order in which a person would want to hear of them.
enum class Hurdle : uint8_t {
  kOtherClass,
  kUnselected,
  kTooSmall,
  kPremium,
  kUnsupported,
  kTainted,
  kLacksAttribute,
  kInUse,
  kNoRoom,
  kNoCounters,
  kCleared,
  // A selector fails on it, or a constraint is about an attribute whose value berth cannot read.
  kUnreadable,
};

// Whatever is taken.
Hurdle ScreenIdle(const Demand& demand, const Ask& ask, const Device& device, Withheld withheld);
Hurdle Screen(const Demand& demand, const Ask& ask, const Offer& offer, Withheld withheld);

// Whether All takes in a device that is readable and fell at `hurdle`.
bool BelongsToAll(const Ask& ask, const Device& device, Hurdle hurdle);

// How many devices fell at each hurdle.
class Tally {
 public:
  void Add(Hurdle hurdle) { ++counts_[static_cast<size_t>(hurdle)]; }
  [[nodiscard]] int64_t at(Hurdle hurdle) const { return counts_[static_cast<size_t>(hurdle)]; }

  // Why fewer than `needed` devices cleared every hurdle.
  [[nodiscard]] std::string Explain(const Demand& demand, const Ask& ask, int64_t needed) const;

 private:
  std::array<int32_t, static_cast<size_t>(Hurdle::kUnreadable) + 1> counts_{};
};

// Adds to an explanation that the node has a pool that it cannot use, if so.
std::string WithPoolHint(std::string text, const View& view);

// See Inventory::NeverFits. Adds its work to `steps`.
std::optional<std::string> ScreenNode(const Demand& demand, const View& view, Withheld withheld, uint64_t& steps);

}  // namespace berth::devices
