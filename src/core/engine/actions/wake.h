#pragma once

#include <map>
#include <optional>

#include "core/engine/actions/context.h"
#include "core/engine/actions/evict.h"
#include "core/engine/actions/reserve.h"

namespace berth::core {

// Turns changes into the events that refusals wait for, and wakes only the classes that an event could help.
class Waker {
 public:
  Waker(Context& context, Evictor& evictor, Reservations& reservations)
      : context_(context), evictor_(evictor), reservations_(reservations) {}

  // Delivers kFreed and kNeighbours.
  void Deliver(const Changes& changes);
  // Keeps what bears on the other events.
  void Save(const Changes& changes);
  // Delivers kVictims and kReservation. They come with most changes, so the caller batches them.
  void DeliverSaved();
  // Raises kVictims at that time.
  void VictimsAt(Instant when);
  [[nodiscard]] std::optional<Instant> victims_due() const { return victims_due_; }

  // For a class that was woken on spec: whether those ahead of it have left anything that it could use.
  [[nodiscard]] bool IsStillWorthATry(const EquivalenceClass& equals, const Changes& changes);

 private:
  [[nodiscard]] bool CouldUse(const EquivalenceClass& equals, const Changes& changes);
  [[nodiscard]] bool AnyNewBorrower() const;
  void WakeMetered();

  Context& context_;
  Evictor& evictor_;
  Reservations& reservations_;
  // Of this, only `victims`, `evictable` and `oldest_freed` are used.
  Changes saved_;
  std::optional<Instant> victims_due_;
};

}  // namespace berth::core
