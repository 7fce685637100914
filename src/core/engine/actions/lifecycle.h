#pragma once

#include "core/engine/actions/context.h"
#include "core/engine/actions/evict.h"
#include "core/engine/actions/fairness.h"
#include "core/engine/actions/reserve.h"

namespace berth::core {

// A gang's state machine.
class Lifecycle {
 public:
  Lifecycle(Context& context, Evictor& evictor, Reservations& reservations, Fairness& fairness)
      : context_(context), evictor_(evictor), reservations_(reservations), fairness_(fairness) {}

  // Touches the gangs whose timers are due.
  void FireTimers();
  // Counts what a gang that has been touched now holds, and what is kept for it.
  void Count(GangInfo& gang);
  // Brings a gang that has been touched to the phase that it is now in, and files it. `changed_outside` says that its
  // objects have changed, or a timer has fired. A gang that is gone is then to be dismissed, unless it is touched
  // again.
  void Advance(GangInfo& gang, bool changed_outside);

 private:
  Phase Transition(GangInfo& gang);
  void Tend(GangInfo& gang, bool changed_outside);

  Context& context_;
  Evictor& evictor_;
  Reservations& reservations_;
  Fairness& fairness_;
};

}  // namespace berth::core
