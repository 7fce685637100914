#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "core/engine/actions/context.h"
#include "core/engine/actions/evict.h"
#include "core/eviction/outlook.h"

namespace berth::core {

// Keeps room, as it frees up, for the first gang that its quota allows but that does not fit. Who that is, and which
// room, is worked out only when another gang is about to start.
class Reservation {
 public:
  Reservation(Context& context, const Evictor& evictor) : context_(context), evictor_(evictor) {}

  // The equivalence class has just been put to sleep.
  void Refused(const EquivalenceClass& equals);
  // The gang has just been filed again, or is about to be dismissed.
  void Refiled(const GangInfo& gang);
  void Changed(const Changes& changes);
  void Started(const Unit& pods);
  // Whether, since the last call, anything has happened that could let in a gang that it kept out.
  bool TakeMoved() { return std::exchange(moved_, false); }
  [[nodiscard]] bool moved() const { return moved_; }
  // Has the holder tried again if others may have used up its quota.
  void CheckHolder();

  [[nodiscard]] bool IsHeldBy(const EquivalenceClass& equals) const {
    return holder_ != nullptr && holder_->filing.equals == &equals;
  }
  // Whether the gang might have to keep out of reserved room. Cheap.
  bool Concerns(const GangInfo& gang);
  // Where the holder lacks an amount of the whole cluster, all of that resource is reserved. Not during a trial.
  std::optional<Refusal> Withholds(GangInfo& gang);
  // The room that the gang must keep out of, or null. One that may use it keeps out all the same if it fits
  // elsewhere. Not during a trial.
  const ReservedRoom* RoomAgainst(GangInfo& gang);
  // The first in the gang's queue, if that has waited long, fits within what the queue is stated to deserve, and needs
  // the part of it that the gang would reclaim. Else null.
  const GangInfo* OwedTheShareOf(const GangInfo& gang);

 private:
  void Choose();
  void Drop();
  void Enforce() { moved_ = !std::exchange(enforced_, true) || moved_; }
  bool ShouldLookAgain();
  bool FitsBeside(GangInfo& gang);
  [[nodiscard]] bool Matured(const GangInfo& gang) const;
  [[nodiscard]] bool Displaces(const GangInfo& challenger, const GangInfo& incumbent) const;
  [[nodiscard]] bool OwedRoom(const GangInfo& gang, const Unit& pods) const;
  [[nodiscard]] bool CouldBeEvicted(const GangInfo& gang, const Unit& pods) const;
  [[nodiscard]] bool EndsInTime(const GangInfo& gang, std::optional<Instant> start) const;
  [[nodiscard]] bool Spares(const GangInfo& gang, const Unit& pods) const;
  [[nodiscard]] bool LacksOnlyRoom(const EquivalenceClass& equals) const;
  [[nodiscard]] Amounts AskWithAdmission(const GangInfo& gang, const Unit& pods) const;

  Context& context_;
  const Evictor& evictor_;
  GangInfo* holder_ = nullptr;
  // There may be a gang with a better claim than the holder's.
  bool contested_ = false;
  // It may have kept a gang out.
  bool enforced_ = false;
  std::optional<Prospect> prospect_;
  // The moment at which the prospect was found, or 0 if it is of no use.
  uint64_t found_in_ = 0;
  Instant found_at_;
  // There may be a better one by now.
  bool outdated_ = false;
  bool moved_ = false;
  int64_t search_steps_ = 0;
};

}  // namespace berth::core
