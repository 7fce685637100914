#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "core/eviction/budgets.h"
#include "core/eviction/eviction_rules.h"
#include "core/eviction/preemptor.h"
#include "core/eviction/victim_index.h"

namespace berth::core {

struct Victim {
  Pod* pod = nullptr;
  // A key on which its queue is above deserved. Invalid unless it is reclaimed or rebalanced.
  ResourceId borrowed;
  Protection protection = Protection::kNone;
  Ground ground = Ground::kReclaim;
};

struct RoomPlan {
  // The gang's pods that the room is for.
  std::vector<Unit> units;
  // None if pods that are leaving anyway free enough.
  std::vector<Victim> victims;
  // That the victims hold, in thousandths.
  int64_t accelerators = 0;
};

// Plans evictions, for one round of decisions. A plan is left in the ledger, with the victims terminating and the
// gang's pods held, for an enclosing trial to keep or undo; without a plan nothing is changed.
class Planner {
 public:
  struct Request {
    // All that the gang has. A plan uses as few as will do.
    Grounds grounds;
    // Room was freed for the gang before, so it may hold what is leaving even if it may evict nothing now.
    bool claimant = false;
    // The most accelerators, in thousandths, that the gang may come to have.
    int64_t most_gpus = INT64_MAX;
    // For elastic members: plan for no more of them than these many accelerators, in thousandths, will serve.
    std::optional<int64_t> allowance;
    // Room to keep out of. May be null.
    const ReservedRoom* reserved = nullptr;
    const BookedNodes* booked = nullptr;
  };

  Planner(Ledger& ledger, const Budgets& budgets, const Terms& terms, Instant now)
      : ledger_(ledger), budgets_(budgets), terms_(terms), now_(now) {}

  // For the gang's minimum, or if that is met, for as many elastic members as may have room. Borrowers are tried
  // first, then lower priorities in its own queue, then both, then elastic members, protected borrowers, borrowers
  // above their share of the surplus, and last jobs that yield.
  std::optional<RoomPlan> MakeRoom(Gang& gang, const Request& request);
  // Takes the queue back to what it deserves of the key, as far as its pods may be evicted and the allowance goes.
  std::optional<RoomPlan> PullBack(const Queue& queue, ResourceId key, std::optional<int64_t> allowance);

  // Whether any queue could be reclaimed from for this one. Not during a trial.
  [[nodiscard]] bool AnyoneBorrows(const Queue& claimant, Share share = &Queue::deserved) const;
  // To be called when a plan is undone, or room is given up.
  void Forget() { offers_.clear(); }
  // When the first pod that was passed over only for now can be evicted.
  [[nodiscard]] std::optional<Instant> retry_at() const { return retry_at_; }

 private:
  class Draft;

  // Gangs that have the same candidates.
  struct Claimants {
    // Their queue, or the parent of theirs.
    QueueId queue;
    bool siblings = false;
    int32_t priority = 0;
    Grounds mode;
    uint64_t reserved = 0;
    uint64_t booked = 0;

    auto operator<=>(const Claimants&) const = default;
  };

  [[nodiscard]] Claimants ClaimantsLike(const Gang& gang, const Grounds& mode, const Request& request) const;
  std::optional<RoomPlan> Try(Gang& gang, const Grounds& mode, const Request& request);
  void NoteRetry(std::optional<Instant> at);

  Ledger& ledger_;
  const Budgets& budgets_;
  Terms terms_;
  Instant now_;
  VictimIndex victims_{ledger_, now_};
  std::map<Claimants, Offers> offers_;
  // The gang at hand is within its queue's stated share.
  bool entitled_ = false;
  // A protected pod has been in the way.
  bool met_protection_ = false;
  std::optional<Instant> retry_at_;
};

}  // namespace berth::core
