#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "core/engine/actions/context.h"

namespace berth::core {

// Counts what each user and queue uses, and turns that into limits and leanings.
class Fairness {
 public:
  explicit Fairness(Context& context) : context_(context) {}

  // Brings the history up to date with a gang that has changed.
  void Meter(GangInfo& gang);
  // Applies the monthly budgets, and lets past use lean on the borrowers' shares. True if the cache must be settled.
  bool Review();
  void LeanAgain() { leant_at_ = {}; }
  // Works out again when a budget runs out, after gangs have started.
  void ArmBudgets();
  // Leaves the nodes that no waiting job could use out of the shares.
  void FindUncontended();
  [[nodiscard]] std::optional<Instant> next_due() const { return next_due_; }

  // The most accelerators, in thousandths, that its user's limits let the gang have.
  [[nodiscard]] int64_t MostGpus(const GangInfo& gang) const;
  std::optional<EquivalenceClass::Sleep> OverUserLimit(const EquivalenceClass& equals);

 private:
  struct Allowance {
    const Queue* queue = nullptr;
    int64_t gpus = INT64_MAX;
  };
  struct ByAge {
    bool operator()(const GangInfo* a, const GangInfo* b) const {
      return std::tie(a->metered.limited_since, a->key) < std::tie(b->metered.limited_since, b->key);
    }
  };

  [[nodiscard]] Allowance AllowanceOf(const GangInfo& gang) const;
  void TimeRun(GangInfo& gang);
  void ForgetLimited(GangInfo& gang);
  [[nodiscard]] double HoursLeft(const Queue& queue) const;
  bool ApplyBudgets();
  void Lean();

  Context& context_;
  // By user, the gangs that their limit has refused and that still wait.
  StringMap<std::set<GangInfo*, ByAge>> limited_;
  std::vector<QueueId> budgeted_;
  uint64_t budgeted_in_ = 0;
  Instant leant_at_;
  std::optional<Instant> next_due_;
};

}  // namespace berth::core
