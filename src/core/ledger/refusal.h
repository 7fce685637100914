#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/quota/queue_tree.h"

namespace berth::core {

// Why a pod or a gang does not start.
struct Refusal {
  enum class Kind : uint8_t {
    kNoRoom,
    // It would not fit even if nothing else ran.
    kNeverFits,
    kQuota,
    kUserLimit,
    kSearchBudget,
    kIncomplete,
    kQueue,
    kBehind,
    kEvicting,
    kGated,
    kHeld,
    kClaim,
    kVolume,
    kUnsupported,
    kBindingFailed,
  };

  Kind kind = Kind::kNoRoom;
  std::string message;
  // It rests on more than the pods' shapes, and so says nothing about other pods of those shapes.
  bool personal = false;
  // Room that another gang has reserved stood in the way.
  bool reserved = false;
  // The bound that was met, and how much room it must leave before another try is worthwhile.
  std::optional<Limit> limit;
  Quantity needed;
};

// The reason in a pod's condition. It is "Unschedulable" only where more nodes would help.
std::string_view ReasonOf(Refusal::Kind kind);

// For a pod or a gang that its owner has put on hold.
Refusal OnHold();

// A refusal for want of `needed` under the limit.
Refusal OverLimit(const Limit& limit, Quantity needed, const ResourceNames& names);

}  // namespace berth::core
