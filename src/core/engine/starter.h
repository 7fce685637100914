#pragma once

#include <cstdint>
#include <optional>

#include "core/engine/context.h"
#include "core/engine/evictor.h"
#include "core/engine/reservation.h"

namespace berth::core {

// Gives a gang its turn: starts it, admits it, makes room for it, or says why it must wait. It touches every gang that
// it changes.
class Starter {
 public:
  Starter(Context& context, Evictor& evictor, Reservation& reservation)
      : context_(context), evictor_(evictor), reservation_(reservation) {}

  // Batches of elastic members that were refused are tried again from here on.
  void BeginPass() { ++pass_; }
  // Serves the cohort's first gang. Afterwards the cohort sleeps, or that gang has been touched.
  void Serve(Cohort& cohort);
  // Starts the gang's held units whose room is free by now. If `thorough`, also tries them elsewhere, and gives the
  // hold up if nothing that it waits for is leaving any more.
  void RetryHold(Entrant& gang, bool thorough);

 private:
  [[nodiscard]] std::optional<Refusal> BehindTheHead(const Entrant& gang);
  Result<Unit, Refusal> Place(Entrant& gang, const Terms& terms);
  Result<Unit, Refusal> PlaceElastic(Entrant& gang, const Terms& terms);
  std::optional<Refusal> Admit(Entrant& gang);
  void AdmitWithoutPods(Cohort& cohort);
  // Nothing if the gang has started, or holds room. With stand-ins for members, it only ever holds room.
  std::optional<Cohort::Sleep> TryToStart(Cohort& cohort);
  // In starter_outlines.cc.
  void AdmitOutlined(Cohort& cohort);
  std::optional<Cohort::Sleep> Rehearse(Cohort& cohort);
  void Commit(Entrant& gang, const Unit& pods);
  void Refuse(Cohort& cohort, Cohort::Sleep sleep);
  Result<void, Refusal> RestartHeld(const Unit& unit);

  Context& context_;
  Evictor& evictor_;
  Reservation& reservation_;
  uint64_t pass_ = 0;
};

}  // namespace berth::core
