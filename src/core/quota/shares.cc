// What each queue deserves, and the order in which queues are served. For each key, top down:
//
//   deserved(root) = the cluster
//   deserved(q)    = what q states, or else weight(q) × level
//
// but never more than its capability. The level is the one at which the siblings that state nothing, each taking no
// more than it wants and no less than its guarantee, use up what the parent deserves less all that the others state.
// Nodes that no waiting job could use are left out of that, and a queue deserves whatever it uses on them.
//
//   fair(q) = deserved(q) + max(deserved(q), 1) × weight(q) × lean(q) × level
//
// for a queue that wants more accelerators than it deserves, at the level at which those use up what the others leave.

#include <algorithm>
#include <limits>
#include <ranges>

#include "core/quota/queue_tree.h"

namespace berth::core {
namespace {

// Stands for the cluster's amount of a key that has no bound.
constexpr Quantity kBoundless = Quantity::Nanos(Int128{1} << 100);

constexpr int64_t kMillion = 1'000'000;

struct Bid {
  Queue* queue;
  Quantity least;
  Quantity most;
  Int128 weight;
  std::optional<Quantity> taken;
};

Quantity ByWeight(Quantity pot, const Bid& bid, Int128 weights) {
  return Quantity::Nanos(std::max<Int128>(0, pot.nanos()) / weights * bid.weight +
                         (std::max<Int128>(0, pot.nanos()) % weights * bid.weight / weights));
}

// Fixes the bids that the present level leaves outside their bounds, on the side that would move it further. False if
// there are none.
bool FixOutliers(std::vector<Bid>& bids, Quantity& pot, Int128& weights) {
  Quantity surplus;
  bool any = false;
  for (const Bid& bid : bids) {
    if (bid.taken) continue;
    const Quantity offer = ByWeight(pot, bid, weights);
    const Quantity taken = std::clamp(offer, bid.least, bid.most);
    surplus += offer - taken;
    any = any || taken != offer;
  }
  const Quantity pot_before = pot;
  const Int128 weights_before = weights;
  for (Bid& bid : bids) {
    if (bid.taken) continue;
    const Quantity offer = ByWeight(pot_before, bid, weights_before);
    if (surplus >= Quantity() ? offer <= bid.most : offer >= bid.least) continue;
    bid.taken = std::clamp(offer, bid.least, bid.most);
    pot -= *bid.taken;
    weights -= bid.weight;
  }
  return any;
}

Quantity DemandOf(const Queue& queue, ResourceId key) {
  const Usage& usage = queue.usage;
  const Quantity demand = usage.used[key] + std::max(usage.wanted[key], usage.promised[key]);
  const Quantity* capability = workload::FindAmount(queue.capability, key);
  return capability != nullptr ? std::min(demand, *capability) : demand;
}

// Its weight among borrowers, as an amount of the key.
Quantity BorrowingWeight(const Queue& queue, ResourceId key) {
  const Quantity base = std::clamp(queue.deserved[key], Quantity::Units(1), Quantity::Units(int64_t{1} << 50));
  return Quantity::Nanos(base.nanos() / 1000 * queue.lean * std::clamp(queue.spec().weight, 1, 1 << 16));
}

// Whether the change in what the queue deserves can alter who may reclaim from whom.
bool Matters(const Queue& queue, ResourceId key, Quantity before, Share share) {
  const Quantity now = (queue.*share)[key];
  const Usage& usage = queue.usage;
  if (now < before) return usage.used[key] > now;
  return now > before && usage.used[key] + usage.wanted[key] + usage.promised[key] > before;
}

}  // namespace

void QueueTree::ShareOut(Queue& parent, ResourceId key) {
  const auto aside = [&](const Queue& queue) { return std::min(queue.uncontended[key], queue.usage.used[key]); };
  Quantity pot = parent.deserved[key] - (&parent == &root() ? idle_[key] : Quantity());
  Int128 weights = 0;
  std::vector<Bid> bids;
  for (Queue* child : parent.children) {
    if (const Quantity* stated = workload::FindAmount(child->stated, key)) {
      child->deserved.at(key) = *stated;
      pot -= *stated;
      continue;
    }
    pot -= aside(*child);
    const Quantity demand = DemandOf(*child, key) - aside(*child);
    const Quantity least = std::max(Quantity(), child->guarantee[key] - aside(*child));
    bids.push_back(
        {.queue = child, .least = least, .most = std::max(least, demand), .weight = std::max(1, child->spec().weight)});
    weights += bids.back().weight;
  }
  while (weights > 0 && FixOutliers(bids, pot, weights)) {
  }
  // A queue that has all it wants deserves what it would get if it asked for more, so that the share of an ample key
  // stays small.
  for (const Bid& bid : bids) {
    Quantity& deserved = bid.queue->deserved.at(key);
    if (weights == 0) {
      deserved = bid.taken.value_or(Quantity()) + std::max(pot, Quantity());
    } else if (bid.taken) {
      deserved = std::max(*bid.taken, ByWeight(pot + *bid.taken, bid, weights + bid.weight));
    } else {
      deserved = ByWeight(pot, bid, weights);
    }
    deserved += aside(*bid.queue);
  }
}

void QueueTree::SetUncontended(Totals idle, std::vector<Totals> use) {
  use.resize(queues_.size());
  bool changed = idle_ != idle;
  idle_ = std::move(idle);
  for (Queue* queue : std::views::reverse(top_down_)) {
    Totals& own = use[queue->id.index()];
    if (queue->parent != nullptr) use[queue->parent->id.index()].Add(own.Entries());
    changed = changed || own != queue->uncontended;
    queue->uncontended = std::move(own);
  }
  if (changed) shares_known_ = false;
}

bool QueueTree::SetLean(Queue& queue, int32_t lean) {
  if (std::exchange(queue.lean, lean) == lean) return false;
  shares_known_ = false;
  return true;
}

void QueueTree::ShareSurplus(Queue& parent, ResourceId key) {
  Quantity pot = parent.fair[key] - (&parent == &root() ? idle_[key] : Quantity());
  Quantity heaviest;
  std::vector<Bid> bids;
  for (Queue* child : parent.children) {
    const Quantity demand = DemandOf(*child, key);
    const Quantity deserved = child->fair.at(key) = child->deserved[key];
    pot -= std::max(std::min(demand, deserved), child->guarantee[key]);
    if (demand <= deserved) continue;
    bids.push_back({.queue = child, .most = demand - deserved});
    heaviest = std::max(heaviest, BorrowingWeight(*child, key));
  }
  Int128 weights = 0;
  for (Bid& bid : bids) {
    bid.weight = std::max<int64_t>(1, workload::Millionths(BorrowingWeight(*bid.queue, key), heaviest));
    weights += bid.weight;
  }
  while (weights > 0 && FixOutliers(bids, pot, weights)) {
  }
  for (const Bid& bid : bids) {
    const Int128 share = (bid.taken ? *bid.taken : ByWeight(pot, bid, weights)).nanos() + (Quantity::kNanosPerUnit / 2);
    bid.queue->fair.at(key) += Quantity::Nanos(share - (share % Quantity::kNanosPerUnit));
  }
}

void QueueTree::SettleFairShares() {
  SettleShares();
  if (std::exchange(fair_known_, true)) return;
  for (size_t i = 0; i < names_.size(); ++i) {
    const ResourceId key(i);
    const bool lent = IsOfAccelerators(names_, key) && AboveDeserved(key).Next(0) != Bitset::kEnd;
    std::vector<Quantity> before;
    for (Queue* queue : top_down_) {
      const Quantity fair = std::exchange(queue->fair.at(key), queue->deserved[key]);
      if (lent) before.push_back(fair);
    }
    for (size_t at = 0; at < before.size(); ++at) {
      if (!top_down_[at]->children.empty()) ShareSurplus(*top_down_[at], key);
      shares_moved_ = shares_moved_ || Matters(*top_down_[at], key, before[at], &Queue::fair);
    }
  }
}

bool QueueTree::AnyoneBorrowsAccelerators() const {
  const auto lent = [&](ResourceId key) { return AboveDeserved(key).Next(0) != Bitset::kEnd; };
  return std::ranges::any_of(names_.accelerator_keys(), lent) || std::ranges::any_of(names_.device_keys(), lent);
}

bool QueueTree::IsFree(const Amount& amount) const {
  const std::optional<Quantity> capacity = Capacity(amount.key);
  return !capacity || root().usage.used[amount.key] + amount.value <= *capacity;
}

bool QueueTree::WouldBorrow(const Queue& queue, const Amounts& ask, Share share) {
  SettleShares();
  const auto of_accelerators = [&](const Amount& each) { return IsOfAccelerators(names_, each.key); };
  const bool accelerated = std::ranges::any_of(ask, of_accelerators);
  const auto counts = [&](const Amount& each) { return !accelerated || of_accelerators(each); };
  const auto stated = [&](const Amount& each) {
    return counts(each) && workload::FindAmount(queue.stated, each.key) != nullptr;
  };
  const bool any_stated = std::ranges::any_of(ask, stated);
  return std::ranges::any_of(ask, [&](const Amount& each) {
    return (any_stated ? stated(each) : counts(each)) &&
           queue.usage.used[each.key] + each.value > (queue.*share)[each.key];
  });
}

void QueueTree::SettleShares() {
  if (std::exchange(shares_known_, true)) return;
  fair_known_ = false;
  posted_at_shares_ = posted_;
  std::vector<Quantity> before(top_down_.size());
  for (size_t i = 0; i < names_.size(); ++i) {
    const ResourceId key(i);
    std::ranges::transform(top_down_, before.begin(), [&](const Queue* queue) { return queue->deserved[key]; });
    root().deserved.at(key) = Capacity(key).value_or(kBoundless);
    DemandOf(root(), key) > root().deserved[key] ? contended_.Set(i) : contended_.Reset(i);
    for (Queue* queue : top_down_) {
      if (const Quantity* capability = workload::FindAmount(queue->capability, key)) {
        queue->deserved.at(key) = std::min(queue->deserved[key], *capability);
      }
      NoteUse(*queue, key);
      if (!queue->children.empty()) ShareOut(*queue, key);
    }
    for (size_t at = 0; at < top_down_.size() && !shares_moved_; ++at) {
      shares_moved_ = Matters(*top_down_[at], key, before[at], &Queue::deserved);
    }
  }
  for (Queue& queue : queues_) ForgetStanding(queue);
}

int64_t QueueTree::DominantShare(const Totals& amounts) const {
  int64_t share = 0;
  for (size_t i = 0; i < names_.size(); ++i) {
    const ResourceId key(i);
    if (!amounts[key].positive()) continue;
    if (const Quantity capacity = Capacity(key).value_or(Quantity()); capacity.positive()) {
      share = std::max(share, workload::Millionths(amounts[key], capacity));
    }
  }
  return share;
}

const Queue::Standing& QueueTree::StandingOf(Queue& queue) const {
  if (std::exchange(queue.standing_known, true)) return queue.standing;
  const auto wanted = [&](ResourceId key) { return DemandOf(queue, key).positive(); };
  const bool accelerated =
      std::ranges::any_of(names_.accelerator_keys(), wanted) || std::ranges::any_of(names_.device_keys(), wanted);
  queue.standing = {.of_cluster_by_weight = DominantShare(queue.usage.used) / std::max(1, queue.spec().weight)};
  for (size_t i = 0; i < names_.size(); ++i) {
    const ResourceId key(i);
    // A queue that states what it deserves is judged by that alone.
    if (!queue.stated.empty() && workload::FindAmount(queue.stated, key) == nullptr) continue;
    if (accelerated && !IsOfAccelerators(names_, key) && !contended_.Test(i)) continue;
    const Quantity borrowed = queue.usage.used[key] - queue.deserved[key];
    const int64_t part =
        borrowed.positive()
            ? kMillion + std::min(workload::Millionths(borrowed, BorrowingWeight(queue, key)), INT64_MAX / 2)
            : workload::Millionths(queue.usage.used[key], queue.deserved[key]);
    queue.standing.of_deserved = std::max(queue.standing.of_deserved, part);
  }
  return queue.standing;
}

bool QueueTree::Precedes(Queue& a, Queue& b) {
  Queue* left = &a;
  Queue* right = &b;
  while (left->depth > right->depth) left = left->parent;
  while (right->depth > left->depth) right = right->parent;
  if (left == right) return a.depth < b.depth;
  while (left->parent != right->parent) {
    left = left->parent;
    right = right->parent;
  }
  if (left->spec().priority != right->spec().priority) return left->spec().priority > right->spec().priority;
  SettleShares();
  if (const auto order = StandingOf(*left) <=> StandingOf(*right); std::is_neq(order)) return std::is_lt(order);
  return left->name < right->name;
}

}  // namespace berth::core
