#pragma once

#include <optional>

#include "core/engine/arbiter.h"
#include "core/engine/context.h"
#include "core/engine/evictor.h"
#include "core/engine/reporter.h"
#include "core/engine/reservation.h"
#include "core/engine/starter.h"

namespace berth::core {

// Runs the rounds of decisions: takes in what has changed, wakes the gangs that it could help, and serves them in
// order.
//
// Freed room and freed quota wake the gangs that wait for them at once. Almost any change can alter who may be evicted,
// so gangs that might evict are woken by a sweep instead: at once after a quiet second, else when that second is up.
// A slow sweep wakes every gang, to keep their messages fresh.
class Decider {
 public:
  Decider(Context& context, Reporter& reporter) : context_(context), reporter_(reporter) {}

  Effects Decide(Instant now);
  Evictor& evictor() { return evictor_; }
  [[nodiscard]] const Arbiter& arbiter() const { return arbiter_; }

 private:
  struct Sweep {
    Duration period;
    Instant last;
    std::optional<Instant> due;

    void Arm(Instant earliest);
    bool Fire(Instant now);
  };

  void FireTimers();
  void Refile(Entrant& gang, bool changed_outside);
  void RefileTouched();
  void WakeFor(const Changes& changes);
  void WakeMetered();
  [[nodiscard]] bool CouldUse(const Cohort& cohort, const Changes& changes);
  [[nodiscard]] bool IsStillWorthATry(const Cohort& cohort, const Changes& changes);
  void RetryHolds(bool thorough);
  void ServeLine(const Changes& changes);
  [[nodiscard]] std::optional<Instant> NextWake() const;

  Context& context_;
  Reporter& reporter_;
  Evictor evictor_{context_};
  Arbiter arbiter_{context_, evictor_};
  Reservation reservation_{context_, evictor_};
  Starter starter_{context_, evictor_, reservation_};
  Sweep sweep_{.period = std::chrono::seconds(1)};
  Sweep slow_sweep_{.period = std::chrono::minutes(1)};
  Sweep forecast_{.period = std::chrono::seconds(5)};
};

}  // namespace berth::core
