#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "base/bitset.h"
#include "core/quota/queue.h"

namespace berth::core {

// A bound on how much more a queue may take of one key.
struct Limit {
  enum class Kind : uint8_t {
    // `queue`'s capability.
    kCapability,
    // What is left of its capability is kept for guarantees and admitted groups below it.
    kWithheld,
    // What is left of the cluster is kept for guarantees and admitted groups.
    kClusterWithheld,
    // Pods that may not be evicted must fit within its deserved.
    kPinned,
    // With strict reclaim, it stays within deserved while a sibling has work.
    kStrict,
  };

  Kind kind = Kind::kCapability;
  const Queue* queue = nullptr;
  ResourceId key;
  Quantity room;
};

// Who is asking for room.
struct Asker {
  const Queue* queue = nullptr;
  // The unused part of its own minResources, which it may draw on. May be null.
  const Amounts* promised = nullptr;
  bool pinned = false;
  // Count what is leaving as gone.
  bool later = false;
  // If set, Room leaves out the bounds of this queue and of those above it.
  const Queue* below = nullptr;
};

// The queues, what each uses, and what each may have.
class QueueTree {
 public:
  struct Options {
    bool strict = false;
    bool ignore_stated_deserved = false;
    // Nodes are added for pods that wait, so a promise keeps quota and nothing of today's cluster.
    bool cluster_grows = false;
    // For queues that do not say.
    std::optional<Duration> yield_after;

    bool operator==(const Options&) const = default;
  };

  explicit QueueTree(ResourceNames& names);

  void Configure(Options options);
  // True if anything that bears on decisions has changed.
  bool Put(api::Queue object);
  void Erase(std::string_view name);
  // The reference stays valid for the life of the tree, and means that queue until it is pruned.
  Queue& Named(std::string_view name);
  [[nodiscard]] bool Exists(std::string_view name) const {
    Queue* const* queue = Find(by_name_, name);
    return queue != nullptr && (*queue)->exists;
  }
  Queue& At(QueueId id) { return queues_[id.index()]; }
  // Whether so many queues that do not exist have been named, or deleted, that Prune is worth its cost.
  [[nodiscard]] bool overgrown() const { return by_name_.size() > prune_above_ + existing_; }
  // Forgets the queues that do not exist and whose ids are not `in_use`. Later ones take their places.
  void Prune(const Bitset& in_use);
  [[nodiscard]] Queue& root() { return queues_.front(); }
  [[nodiscard]] const Queue& root() const { return queues_.front(); }
  [[nodiscard]] const std::deque<Queue>& queues() const { return queues_; }

  // Adds `amounts` × `sign` to one account of the queue and of its ancestors.
  void Post(Queue& queue, Account account, const Amounts& amounts, int sign);
  // Changes what the cluster has for the queues, by `amounts` × `sign`.
  void PostCapacity(const Amounts& amounts, int sign);
  // Replaces the part of that which is DRA devices. A device key that is left out has no bound, nor has any of
  // `unbounded`.
  void SetDeviceCapacity(Amounts amounts, std::vector<ResourceId> unbounded = {});
  [[nodiscard]] std::optional<Quantity> Capacity(ResourceId key) const;

  // Brings the tree's shape and guarantees up to date, and lets the shares be worked out anew. Not during a trial.
  void Settle();
  // Works out Queue::deserved, unless that was done since Settle. Not during a trial.
  void SettleShares();
  // Works out Queue::fair likewise.
  void SettleFairShares();
  // Leaves out of the shares by weight what is free on nodes that no waiting job could use, and what each queue uses
  // there itself, by id.
  void SetUncontended(Totals idle, std::vector<Totals> use);
  // True if that is a change.
  bool SetLean(Queue& queue, int32_t lean);
  // Counts from the next Settle.
  void SetBudgetSpent(Queue& queue, bool spent);
  // Whether an account has changed since the shares were last worked out.
  [[nodiscard]] bool shares_stale() const { return shares_known_ && posted_ != posted_at_shares_; }
  // Whether, since the last call, shares have moved so that a queue borrows more, or may have more that it wants.
  bool TakeSharesMoved() { return std::exchange(shares_moved_, false); }
  // By id, the queues that use more of the key than they deserve. For after SettleShares.
  [[nodiscard]] const Bitset& AboveDeserved(ResourceId key) const;

  // Whether the queue goes beyond what it deserves with `ask`, judged by accelerators alone if it asks for any.
  bool WouldBorrow(const Queue& queue, const Amounts& ask, Share share = &Queue::deserved);
  // Whether so much of the key is in use by nobody.
  [[nodiscard]] bool IsFree(const Amount& amount) const;
  [[nodiscard]] bool AnyoneBorrowsAccelerators() const;

  // The tightest bound, or nothing if there is none.
  [[nodiscard]] std::optional<Limit> Room(const Asker& asker, ResourceId key) const;
  // The lowest bound that the queue is past, counting what is leaving as gone. `beyond_promise` says that its newest
  // use was not covered by an earlier promise, and so must not eat into what is kept for others.
  [[nodiscard]] std::optional<Limit> Excess(const Asker& asker, ResourceId key, bool beyond_promise) const;
  // The most of the cluster that the queue can ever have, beside what is guaranteed to others.
  [[nodiscard]] std::optional<Quantity> Reach(const Queue& queue, ResourceId key) const;
  // How much of the key its pods that may not be evicted can have in all, or nothing for no bound.
  [[nodiscard]] std::optional<Quantity> PinnedBound(const Queue& queue, ResourceId key) const;
  // Whether, with strict reclaim, the queue must stay within what it deserves of the key now.
  [[nodiscard]] bool HeldToDeserved(const Queue& queue, ResourceId key) const;

  // Whether `a` is served before `b`: by priority, then by the lower share of deserved, where their branches part.
  bool Precedes(Queue& a, Queue& b);
  const Queue::Standing& StandingOf(Queue& queue) const;
  // The queues whose standing may have changed since the last call.
  std::vector<Queue*> TakeRestood();
  // Changes whenever a queue's place in the tree or its spec does.
  [[nodiscard]] uint64_t shape_serial() const { return shape_serial_; }
  // The greatest fraction of the cluster among these amounts, in millionths.
  [[nodiscard]] int64_t DominantShare(const Totals& amounts) const;

  // The queues whose status may have changed since the last call.
  std::vector<Queue*> TakeUnreported();
  void MarkUnreported(Queue& queue);

 private:
  [[nodiscard]] Quantity KeptOfCluster(const Queue& queue, ResourceId key) const;
  [[nodiscard]] std::optional<Quantity> LeftBySiblings(const Queue& queue, ResourceId key) const;
  void Link();
  void ReadSpec(Queue& queue);
  void FitGuarantees();
  void Recount();
  void ShareOut(Queue& parent, ResourceId key);
  void ShareSurplus(Queue& parent, ResourceId key);
  void SumGuaranteesElsewhere();
  void ForgetStanding(Queue& queue);
  void NoteUse(const Queue& queue, ResourceId key);

  ResourceNames& names_;
  Options options_;
  std::deque<Queue> queues_;
  StringMap<Queue*> by_name_;
  // Parents before their children.
  std::vector<Queue*> top_down_;
  std::vector<Queue*> unreported_;
  std::vector<Queue*> restood_;
  std::vector<Queue*> pruned_;
  size_t existing_ = 0;
  size_t prune_above_ = 0;
  // By key.
  std::vector<Bitset> above_deserved_;
  uint64_t shape_serial_ = 0;
  Totals node_capacity_;
  Amounts device_capacity_;
  std::vector<ResourceId> unbounded_;
  // For each guaranteed key, what the whole tree guarantees, and the capacity to which that was last fitted.
  Amounts guaranteed_;
  Totals fitted_to_;
  Totals idle_;
  // By key, those of which more is wanted than there is.
  Bitset contended_;
  bool fair_known_ = false;
  bool shape_known_ = false;
  bool shares_known_ = false;
  bool shares_moved_ = false;
  // A checksum of the accounts, which a trial that is undone leaves as it was.
  uint64_t posted_ = 0;
  uint64_t posted_at_shares_ = 0;
};

}  // namespace berth::core
