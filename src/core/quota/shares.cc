// What each queue deserves, and the order in which queues are served. For each key, top down:
//
//   deserved(root) = the cluster
//   deserved(q)    = what q states, or else weight(q) × level
//
// but never more than its capability. The level is the one at which the siblings that state nothing, each taking no
// more than it wants and no less than its guarantee, use up what the parent deserves less all that the others state.

#include <algorithm>
#include <limits>

#include "core/quota/queue_tree.h"

namespace berth::core {
namespace {

// Stands for the cluster's amount of a key that has no bound.
constexpr Quantity kBoundless = Quantity::Nanos(Int128{1} << 100);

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

// Whether the change in what the queue deserves can alter who may reclaim from whom.
bool Matters(const Queue& queue, ResourceId key, Quantity before) {
  const Quantity now = queue.deserved[key];
  const Usage& usage = queue.usage;
  if (now < before) return usage.used[key] > now;
  return now > before && usage.used[key] + usage.wanted[key] + usage.promised[key] > before;
}

}  // namespace

void QueueTree::ShareOut(Queue& parent, ResourceId key) {
  Quantity pot = parent.deserved[key];
  Int128 weights = 0;
  std::vector<Bid> bids;
  for (Queue* child : parent.children) {
    if (const Quantity* stated = workload::FindAmount(child->stated, key)) {
      child->deserved.at(key) = *stated;
      pot -= *stated;
      continue;
    }
    const Usage& usage = child->usage;
    Quantity demand = usage.used[key] + std::max(usage.wanted[key], usage.promised[key]);
    if (const Quantity* capability = workload::FindAmount(child->capability, key)) {
      demand = std::min(demand, *capability);
    }
    const Quantity least = child->guarantee[key];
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
  }
}

void QueueTree::SettleShares() {
  if (std::exchange(shares_known_, true)) return;
  shares_stale_ = false;
  std::vector<Quantity> before(top_down_.size());
  for (size_t i = 0; i < names_.size(); ++i) {
    const ResourceId key(i);
    std::ranges::transform(top_down_, before.begin(), [&](const Queue* queue) { return queue->deserved[key]; });
    root().deserved.at(key) = Capacity(key).value_or(kBoundless);
    for (Queue* queue : top_down_) {
      if (const Quantity* capability = workload::FindAmount(queue->capability, key)) {
        queue->deserved.at(key) = std::min(queue->deserved[key], *capability);
      }
      NoteUse(*queue, key);
      if (!queue->children.empty()) ShareOut(*queue, key);
    }
    for (size_t at = 0; at < top_down_.size() && !shares_moved_; ++at) {
      shares_moved_ = Matters(*top_down_[at], key, before[at]);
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
  queue.standing = {.of_cluster_by_weight = DominantShare(queue.usage.used) / std::max(1, queue.spec().weight)};
  for (size_t i = 0; i < names_.size(); ++i) {
    const ResourceId key(i);
    // A queue that states what it deserves is judged by that alone.
    if (!queue.stated.empty() && workload::FindAmount(queue.stated, key) == nullptr) continue;
    queue.standing.of_deserved =
        std::max(queue.standing.of_deserved, workload::Millionths(queue.usage.used[key], queue.deserved[key]));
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
