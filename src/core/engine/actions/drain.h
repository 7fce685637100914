#pragma once

#include <map>
#include <optional>
#include <set>

#include "core/engine/actions/evict.h"

namespace berth::core {

// Warns what still runs on booked nodes shortly before the start, and then evicts it.
class Drain {
 public:
  Drain(Context& context, Evictor& evictor) : context_(context), evictor_(evictor) {}

  void Enforce();
  [[nodiscard]] std::optional<Instant> next_due() const { return next_due_; }
  [[nodiscard]] bool any_warned() const { return !warned_.empty(); }

 private:
  void Clear(const Bookings::Booking& booking, GangInfo& gang, Unit pods);

  Context& context_;
  Evictor& evictor_;
  std::set<api::Ref> warned_;
  // When it last evicted each pod, for as long as a refusal of that counts.
  std::map<api::Ref, Instant> tried_;
  std::optional<Instant> next_due_;
};

}  // namespace berth::core
