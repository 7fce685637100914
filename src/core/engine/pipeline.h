#pragma once

#include <chrono>
#include <optional>

#include "core/engine/actions/allocate.h"
#include "core/engine/actions/ceilings.h"
#include "core/engine/actions/conflict_resolver.h"
#include "core/engine/actions/drain.h"
#include "core/engine/actions/lifecycle.h"
#include "core/engine/actions/wake.h"
#include "core/engine/report/reporter.h"

namespace berth::core {

// The stages of one decision, in their order.
class Pipeline {
 public:
  Pipeline(Context& context, Reporter& reporter) : context_(context), reporter_(reporter) {}

  Effects Decide(Instant now, std::optional<int64_t> steps);
  Evictor& evictor() { return evictor_; }
  Fairness& fairness() { return fairness_; }
  [[nodiscard]] const ConflictResolver& conflict_resolver() const { return conflict_resolver_; }

 private:
  // Lets something happen at once after a quiet period, and else when that period is up.
  struct Throttle {
    Duration period;
    Instant last;
    std::optional<Instant> due;

    void Arm(Instant earliest);
    bool Fire(Instant now);
  };

  void TakeInChanges();
  void Advance(GangInfo& gang, bool changed_outside);
  void AdvanceTouched();
  void StartArrivals();
  void RetryNominations(bool thorough);
  bool ServeQueue(bool batch_due, int64_t last_step);
  bool ServePass(const Changes& changes, int64_t last_step);
  void Forecast(bool active);
  [[nodiscard]] std::optional<Instant> NextWake() const;

  Context& context_;
  Reporter& reporter_;
  Evictor evictor_{context_};
  ConflictResolver conflict_resolver_{context_, evictor_};
  Ceilings ceilings_{context_, evictor_};
  Reservations reservations_{context_, evictor_};
  Drain drain_{context_, evictor_};
  Fairness fairness_{context_};
  Lifecycle lifecycle_{context_, evictor_, reservations_, fairness_};
  Waker waker_{context_, evictor_, reservations_};
  Allocator allocator_{context_, evictor_, reservations_, fairness_};
  // For what nearly every change bears on: victims, reservations, nominations and strict reclaim.
  Throttle batch_{.period = std::chrono::seconds(1)};
  Throttle forecast_;
  // The batch has begun and has not been served to its end.
  bool in_batch_ = false;
  bool active_ = false;
};

}  // namespace berth::core
