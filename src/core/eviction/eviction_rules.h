#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "core/eviction/budgets.h"
#include "core/eviction/leads.h"
#include "core/eviction/protection.h"
#include "core/eviction/victim_index.h"
#include "core/eviction/victim_rules.h"

namespace berth::core {

// Whether every queue from `queue` up to `ancestor`, but not that one, may be reclaimed from and is above deserved.
bool Borrows(const Queue& queue, const Queue& ancestor, ResourceId key);
// Whether the queue stays within deserved on that key if it takes `more`.
bool WithinDeserved(const Queue& queue, ResourceId key, Quantity more);
// The shape's device keys by which the queue's share is judged. Devices have several keys, for
// their count and capacity and for each class, and where the queue states any of them, its share by weight of the
// others means nothing.
Keys DeviceKeysThatCount(const Queue& queue, const Shape& shape, const ResourceNames& names);

// `keys`, with GPU keys in place of those of accelerators where queues state their shares so: the ones that the pod's
// queue states, or else those that others deserve. Without a node, any that could count on some node are added.
Keys WithGpuKeys(const Ledger& ledger, const Pod& pod, const Node* node, Keys keys);

// With those that must go with it, to a claimant at no distance.
Cost CostOfEvicting(const Ledger& ledger, const Pod& pod, Instant now);
// Calls `visit` with each queue that has pods of its own and borrows the key from `claimant`, until it returns false.
void ForEachBorrower(const QueueTree& tree, const Queue& claimant, ResourceId key,
                     const std::function<bool(const Queue&)>& visit);

// Who may be evicted: borrowers, for a queue that is owed room, and lower priorities within a queue.
class EvictionRules final : public VictimRules {
 public:
  struct Options {
    // Borrowers are judged by their branches below where they meet this queue.
    const Queue* queue = nullptr;
    // The gang that needs the room. Null for a pull-back.
    const Gang* gang = nullptr;
    bool reclaim = false;
    bool preempt = false;
    // See Protections.
    Keys entitled;
    Instant now;
  };

  EvictionRules(Ledger& ledger, const Budgets& budgets, VictimIndex& victims, Vacancy& vacancy, Options options)
      : ledger_(ledger),
        victims_(victims),
        vacancy_(vacancy),
        options_(std::move(options)),
        protections_(ledger, budgets, vacancy, options_.gang, options_.entitled, options_.now) {}

  [[nodiscard]] std::optional<Cost> CostOf(const Pod& pod) const override;
  [[nodiscard]] Cost CostOfRemoved(const Vacancy::Entry& entry) const override;
  [[nodiscard]] std::vector<Lead> LeadsFor(const Pod& pod) override;
  [[nodiscard]] std::vector<CandidateRun> HoldersUnder(const Queue& queue, ResourceId key) override;
  [[nodiscard]] bool MayRemoveAny(const Shortage& shortage) const override;
  [[nodiscard]] bool MayRemove(const Pod& pod, const Shortage& shortage) const override;
  bool Remove(Pod& pod, const Keys& short_of, bool counted) override;
  [[nodiscard]] bool whole_gangs() const override { return true; }

  // The keys on which the claimant is not owed more. A shortage of one gives no right to reclaim.
  void SetUnowed(Keys keys) { unowed_ = std::move(keys); }
  [[nodiscard]] const Protections& protections() const { return protections_; }

 private:
  [[nodiscard]] bool IsShielded(const Candidate& candidate) const;
  [[nodiscard]] bool Lends(const Queue& queue) const;
  [[nodiscard]] int32_t DistanceOf(const Queue& queue) const;
  [[nodiscard]] bool IsOwed(ResourceId key) const;
  [[nodiscard]] bool MayReclaim(const Shortage& shortage) const;
  [[nodiscard]] bool IsOwedAccelerators(const Pod& pod) const;
  void AddBorrowers(const Pod& pod, LeadFinder& finder);
  [[nodiscard]] Unit Casualties(Pod& pod) const;

  Ledger& ledger_;

  VictimIndex& victims_;
  Vacancy& vacancy_;
  Options options_;
  Protections protections_;
  Keys unowed_;
  // Whether each queue borrowed anything when the plan began, by id: 0 if not yet known, else 1 or -1.
  mutable std::vector<int8_t> lends_;
};

}  // namespace berth::core
