#pragma once

#include <span>
#include <vector>

#include "core/packing/ask.h"

namespace berth::core::packing {

// Guards the places where pods of several whole accelerators can still go. Spoiling one costs nothing while they are
// plenty, and more as they come down to the number of such pods that are expected.
class BigSlots {
 public:
  // `devices` is how much demand is still to come. `giants` are shapes to keep a few slots for though none was seen.
  void Update(std::span<const Trend> trends, std::span<const Ask> giants, std::span<const Room> rooms, double devices);

  // In devices.
  [[nodiscard]] double Loss(const Room& before, const Room& after) const;

 private:
  struct Guard {
    Ask ask;
    double price = 0;
  };

  void Add(const Ask& ask, double expected, std::span<const Room> rooms);

  // Only those that have a price.
  std::vector<Guard> guards_;
};

}  // namespace berth::core::packing
