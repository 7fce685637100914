#pragma once

#include <cstdint>

#include "model/devices/puzzle.h"

namespace berth::devices {

// Whether any solution will do, or the best connected is sought.
enum class Likeness : uint8_t { kUse, kAndLocation };

// Sets Slot::twin, before any pick. Two devices are twins if swapping them turns every solution into a solution: the
// same options can take them, at the same cost, and no rule tells them apart.
void FindTwins(Puzzle& puzzle, Likeness likeness = Likeness::kUse);

// Whether picking the slot can only repeat what picking its twin leads to.
inline bool RepeatsTwin(const Puzzle& puzzle, const Slot& slot) {
  return slot.twin != kNone && slot.picks == 0 && puzzle.slots[slot.twin].picks == 0;
}

}  // namespace berth::devices
