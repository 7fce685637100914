#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "core/engine/cache/cache.h"
#include "core/engine/effects.h"
#include "core/engine/policy.h"
#include "core/engine/queue/scheduling_queue.h"
#include "core/eviction/budgets.h"
#include "core/ledger/ledger.h"
#include "core/placement/packer.h"
#include "core/placement/terms.h"
#include "core/usage/history.h"

namespace berth::core {

// How long to leave alone what took so many steps, so that it takes a twentieth of the time at most.
inline Duration BackoffFor(int64_t steps) {
  constexpr int64_t kCheapSteps = 200'000;
  return steps < kCheapSteps ? Duration() : std::chrono::duration_cast<Duration>(std::chrono::microseconds(steps));
}

// The state that the parts of the engine share.
struct Context {
  // Of the present call to Decide, or the last.
  Instant now;
  Policy policy;
  Ledger ledger;
  Budgets budgets;
  History history;
  Cache cache{ledger, budgets, policy};
  Order order{history, policy, now};
  SchedulingQueue scheduling_queue{ledger, order};
  std::unique_ptr<Packer> packer = std::make_unique<Packer>();

  // Counts the calls to Decide, and each gang's turn within them, so that it tells which of two decisions came first.
  uint64_t moment = 0;
  Effects effects;

  // Gangs that must be looked at when a time comes, whatever else happens.
  std::set<std::pair<Instant, workload::GangKey>> timers;
  // Gangs that have a nomination, and those that hold anything for pods that do not exist yet.
  std::set<GangInfo*, GangsByKey> nominees;
  std::set<GangInfo*, GangsByKey> holders;
  // Gangs whose status, or whose pods' conditions, may have changed since the last report.
  std::set<GangInfo*, GangsByKey> unreported;

  // For pods that are to start now.
  [[nodiscard]] Terms StartTerms() const {
    return {.explain = true,
            .exclusive_accelerators = policy.accelerator_nodes == Policy::AcceleratorNodes::kExclusive,
            .strategy = policy.placement,
            .packer = packer.get(),
            .search_budget = policy.search_budget,
            .moment = moment};
  }

  // The same for one gang, which asks for that.
  [[nodiscard]] Terms StartTerms(const Gang& gang, const Ask& ask) {
    Terms terms = StartTerms();
    if (cache.bookings().all().empty()) return terms;
    terms.booked = cache.bookings().For(*gang.queue, ask.limit,
                                        [&] { return ledger.queues().WouldBorrow(*gang.queue, ask.amounts); });
    return terms;
  }
  const EquivalenceClass::Reach& ReachOf(const EquivalenceClass& equals) {
    return equals.Surveyed(ledger, policy.accelerator_nodes == Policy::AcceleratorNodes::kExclusive);
  }
  // From when it reserves against its equals, and has work moved or shrunk for it.
  [[nodiscard]] Instant MaturityOf(const Gang& gang) const { return gang.created + policy.reserve_after; }

  // Keeps the earlier of this and the gang's present timer.
  void RemindAt(GangInfo& gang, Instant when) {
    if (gang.timer && *gang.timer <= when) return;
    if (gang.timer) timers.erase({*gang.timer, gang.key});
    gang.timer = when;
    timers.emplace(when, gang.key);
  }
};

}  // namespace berth::core
