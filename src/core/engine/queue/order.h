#pragma once

#include <compare>
#include <cstdint>
#include <optional>

#include "core/engine/gang/ask.h"
#include "core/engine/policy.h"
#include "core/usage/history.h"

namespace berth::core {

// A gang's place in its queue at one time. Less goes first, field by field.
struct Place {
  Rank::Call call = Rank::Call::kOrdinary;
  int64_t minus_priority = 0;
  bool elastic = false;
  int64_t share = 0;
  bool lacks_first_call = false;
  bool user_holds_some = false;
  // The logarithm, in millionths, of
  //
  //   expected GPU-hours × usage factor ÷ (1 + hours waited)
  int64_t score = 0;
  Instant created;

  auto operator<=>(const Place&) const = default;
};

struct RunTime {
  Duration length;
  bool learnt = false;
};

// Orders the gangs of one queue by their users' usage, their expected length and their wait.
class Order {
 public:
  Order(const History& history, const Policy& policy, const Instant& now)
      : history_(history), policy_(policy), now_(now) {}

  [[nodiscard]] bool IsByCreation(const Queue& queue) const {
    return policy_.order == Policy::Order::kSubmission || queue.spec().fifo;
  }
  // `ahead` is what the user's gangs before it in line will have taken.
  [[nodiscard]] Place PlaceOf(const GangInfo& gang, const Ask& ask, const Granted& ahead = {}) const;
  // Its place among those that could have a reservation. What stands idle meanwhile counts against it, in equal parts
  // with the `alike` gangs of its class that would follow it on the same nodes.
  [[nodiscard]] Place PlaceAsHolder(const GangInfo& gang, const Ask& ask, size_t alike) const;
  // As declared, unless the user has lately outrun such a word. Nothing if neither that nor a past job tells.
  [[nodiscard]] std::optional<RunTime> RunTimeOf(const GangInfo& gang, const Ask& ask) const;
  // It is expected to use so little that it hardly moves its queue's share.
  [[nodiscard]] bool IsShort(const GangInfo& gang, const Ask& ask) const;
  // Places depend on the time only through this.
  [[nodiscard]] Instant minute() const { return std::chrono::floor<std::chrono::minutes>(now_); }

 private:
  const History& history_;
  const Policy& policy_;
  const Instant& now_;
};

}  // namespace berth::core
