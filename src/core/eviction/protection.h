#pragma once

#include <map>
#include <optional>
#include <set>
#include <utility>

#include "core/eviction/budgets.h"
#include "core/eviction/spending.h"
#include "core/eviction/victim_rules.h"

namespace berth::core {

// Whatever refuses a pod's eviction this often protects it as a budget does.
inline constexpr int32_t kRefusalsThatProtect = 2;

// What protects pods from one plan: being marked as not preemptable, a system priority class, a cool-down and a
// disruption budget. Each holds in full within what the pod's queue deserves, and can be overridden above it.
class Protections {
 public:
  // Nothing is overridden unless `entitled` has a key: one of which the claimant stays within its queue's stated share.
  Protections(Ledger& ledger, const Budgets& budgets, const Vacancy& vacancy, const Gang* claimant, Keys entitled,
              Instant now)
      : ledger_(ledger),
        budgets_(budgets),
        vacancy_(vacancy),
        claimant_(claimant),
        entitled_(std::move(entitled)),
        now_(now) {}

  // Nothing if the pod may not be evicted.
  [[nodiscard]] std::optional<Protection> Of(const Pod& pod) const;
  // For a pod that may be, whether or not it is still on its node.
  [[nodiscard]] Protection LevelOf(const Pod& pod) const;
  // Whether these pods, all of one queue, may go together with those that are out. `borrowed` are the keys for which
  // they are reclaimed.
  bool Allow(const Unit& pods, const Keys& borrowed);
  // For pods that are being taken out.
  void Spend(const Unit& pods);

  [[nodiscard]] bool overrides() const { return !entitled_.empty(); }
  // A pod was passed over that an entitled claimant could have had.
  void NoteShielded() const { met_ = true; }
  [[nodiscard]] bool met() const { return met_; }
  void RetryAt(Instant at) const { retry_at_ = std::min(retry_at_.value_or(at), at); }
  // When the first pod that was passed over for its age, or after a refusal, can be looked at again.
  [[nodiscard]] std::optional<Instant> retry_at() const { return retry_at_; }

 private:
  [[nodiscard]] bool IsProtected(const Pod& pod) const;
  [[nodiscard]] bool IsOverridden(const Pod& pod) const;
  void NoteSheltered(const Gang& gang);
  Spending& SpendingOf(const Budgets::Budget& budget);
  Spending& SurplusOf(const Queue& queue, ResourceId key);

  Ledger& ledger_;
  const Budgets& budgets_;
  const Vacancy& vacancy_;
  const Gang* claimant_;
  Keys entitled_;
  Instant now_;
  std::map<const Budgets::Budget*, Spending> budgets_spent_;
  // What each queue's protected pods have beyond what it deserves.
  std::map<std::pair<QueueId, ResourceId>, Spending> surpluses_;
  // Pods without protection that cannot go unless a protected one does. Only for lookup.
  std::set<const Pod*> sheltered_;
  mutable bool met_ = false;
  mutable std::optional<Instant> retry_at_;
};

}  // namespace berth::core
