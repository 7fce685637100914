#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <utility>

#include "core/eviction/budgets.h"
#include "core/eviction/leads.h"
#include "core/eviction/protection.h"
#include "core/eviction/victim_index.h"
#include "core/eviction/victim_rules.h"

namespace berth::core {

// Whether every queue from `queue` up to `ancestor`, but not that one, may be reclaimed from and is above deserved.
bool Borrows(const Queue& queue, const Queue& ancestor, ResourceId key, Share share = &Queue::deserved);
// Whether the queue stays within deserved on that key if it takes `more`.
bool WithinDeserved(const Queue& queue, ResourceId key, Quantity more, Share share = &Queue::deserved);
// The shape's device keys by which the queue's share is judged. Devices have several keys, for
// their count and capacity and for each class, and where the queue states any of them, its share by weight of the
// others means nothing.
Keys DeviceKeysThatCount(const Queue& queue, const Shape& shape, const ResourceNames& names);

// `keys`, with GPU keys in place of those of accelerators where queues state their shares so: the ones that the pod's
// queue states, or else those that others deserve. Without a node, any that could count on some node are added.
Keys WithGpuKeys(const Ledger& ledger, const Pod& pod, const Node* node, Keys keys);

bool WholeWithout(const Gang& gang, std::span<const Pod* const> pods);
// The pod's size times the time that evicting it would cost.
Int128 LostWork(const Pod& pod, Instant now);
// With those that must go with it, to a claimant at no distance.
Cost CostOfEvicting(const Ledger& ledger, const Pod& pod, Instant now);
// Calls `visit` with each queue that has pods of its own and borrows the key from `claimant`, until it returns false.
void ForEachBorrower(const QueueTree& tree, const Queue& claimant, ResourceId key,
                     const std::function<bool(const Queue&)>& visit, Share share = &Queue::deserved);

// On what grounds one plan may evict.
struct Grounds {
  struct Yield {
    Duration after;
    // In thousandths of a GPU times milliseconds: what a job must have used in its present run.
    int64_t least_use = 0;
    // In thousandths. A job much larger than the claimant would lose more than the claimant gains.
    int64_t most_gpus = 0;

    // How long the gang must have run. Nothing if it has yielded enough.
    [[nodiscard]] std::optional<Duration> TimeFor(const Gang& gang) const;
    auto operator<=>(const Yield&) const = default;
  };

  // Borrowers, for a queue that is owed GPUs.
  bool reclaim = false;
  // With that: shares of the surplus count as owed too, and a borrower must have run for so long.
  std::optional<Duration> rebalance_after;
  // With that too. See Protections.
  Keys entitled;
  // In the claimant's own queue: lower priorities, and up to its own, elastic members and jobs that have had a turn.
  bool preempt = false;
  bool spare_members = false;
  std::optional<Yield> yield;

  [[nodiscard]] bool in_own_queue() const { return preempt || spare_members || yield; }
  [[nodiscard]] Share share() const { return rebalance_after ? &Queue::fair : &Queue::deserved; }
  auto operator<=>(const Grounds&) const = default;
};

// Who may be evicted on some grounds.
class EvictionRules final : public VictimRules {
 public:
  struct Options {
    // Borrowers are judged by their branches below where they meet this queue.
    const Queue* queue = nullptr;
    // The gang that needs the room. Null for a pull-back.
    const Gang* gang = nullptr;
    Grounds grounds;
    Instant now;
  };

  EvictionRules(Ledger& ledger, const Budgets& budgets, VictimIndex& victims, Vacancy& vacancy, Options options)
      : ledger_(ledger),
        victims_(victims),
        vacancy_(vacancy),
        options_(std::move(options)),
        protections_(ledger, budgets, vacancy, options_.gang, grounds_.entitled, options_.now) {}

  [[nodiscard]] std::optional<Cost> CostOf(const Pod& pod) const override;
  [[nodiscard]] Cost CostOfRemoved(const Vacancy::Entry& entry) const override;
  [[nodiscard]] std::vector<Lead> LeadsFor(const Pod& pod) override;
  [[nodiscard]] std::vector<CandidateRun> HoldersUnder(const Queue& queue, ResourceId key) override;
  [[nodiscard]] bool MayRemoveAny(const Shortage& shortage) const override;
  [[nodiscard]] bool MayRemove(const Pod& pod, const Shortage& shortage) const override;
  bool Remove(Pod& pod, const Keys& short_of, bool counted) override;
  [[nodiscard]] bool whole_gangs() const override { return true; }

  [[nodiscard]] Ground GroundOf(const Vacancy::Entry& victim) const;
  // The keys on which the claimant is not owed more. A shortage of one gives no right to reclaim.
  void SetUnowed(Keys keys) { unowed_ = std::move(keys); }
  [[nodiscard]] const Protections& protections() const { return protections_; }

 private:
  [[nodiscard]] bool IsShielded(const Candidate& candidate) const;
  [[nodiscard]] bool IsCandidate(const Pod& pod) const;
  [[nodiscard]] bool IsPreempted(const Gang& gang) const;
  [[nodiscard]] bool HasRun(const Pod& pod, Duration span) const;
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
  const Grounds& grounds_ = options_.grounds;
  Protections protections_;
  Keys unowed_;
  // Whether each queue borrowed anything when the plan began, by id: 0 if not yet known, else 1 or -1.
  mutable std::vector<int8_t> lends_;
};

}  // namespace berth::core
