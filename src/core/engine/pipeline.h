#pragma once

#include <optional>

#include "core/engine/actions/allocate.h"
#include "core/engine/actions/conflict_resolver.h"
#include "core/engine/actions/context.h"
#include "core/engine/actions/evict.h"
#include "core/engine/actions/reserve.h"
#include "core/engine/report/reporter.h"

namespace berth::core {

// Runs the rounds of decisions: takes in what has changed, wakes the gangs that it could help, and serves them in
// order.
//
// Freed room and freed quota wake the gangs that wait for them at once. Almost any change can alter who may be evicted,
// so gangs that might evict are woken by a sweep instead: at once after a quiet second, else when that second is up.
// A slow sweep wakes every gang, to keep their messages fresh.
class Pipeline {
 public:
  Pipeline(Context& context, Reporter& reporter) : context_(context), reporter_(reporter) {}

  Effects Decide(Instant now);
  Evictor& evictor() { return evictor_; }
  [[nodiscard]] const ConflictResolver& conflict_resolver() const { return conflict_resolver_; }

 private:
  struct Sweep {
    Duration period;
    Instant last;
    std::optional<Instant> due;

    void Arm(Instant earliest);
    bool Fire(Instant now);
  };

  void FireTimers();
  void Refile(GangInfo& gang, bool changed_outside);
  void RefileTouched();
  void WakeFor(const Changes& changes);
  void WakeMetered();
  [[nodiscard]] bool CouldUse(const EquivalenceClass& equals, const Changes& changes);
  [[nodiscard]] bool IsStillWorthATry(const EquivalenceClass& equals, const Changes& changes);
  void RetryNominations(bool thorough);
  void ServeQueue(const Changes& changes);
  [[nodiscard]] std::optional<Instant> NextWake() const;

  Context& context_;
  Reporter& reporter_;
  Evictor evictor_{context_};
  ConflictResolver conflict_resolver_{context_, evictor_};
  Reservation reservation_{context_, evictor_};
  Allocator allocator_{context_, evictor_, reservation_};
  Sweep sweep_{.period = std::chrono::seconds(1)};
  Sweep slow_sweep_{.period = std::chrono::minutes(1)};
  Sweep forecast_{.period = std::chrono::seconds(5)};
};

}  // namespace berth::core
