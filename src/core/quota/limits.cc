// How much more a queue may take. For every queue q from the asker up, and each key:
//
//   used(q) + leaving(q) <= capability(q)
//   committed(q)         <= capability(q), and committed(root) <= the cluster
//
// where committed counts an idle guarantee or promise as taken. Use within the asker's own guarantee or promise does
// not raise it, and so is bound by the first line alone.

#include <algorithm>

#include "core/quota/queue_tree.h"

namespace berth::core {
namespace {

using workload::FindAmount;

Quantity AtLeastZero(Quantity value) { return std::max(value, Quantity()); }

// A queue that states what it deserves is judged by that alone.
bool IsJudgedBy(const Queue& queue, ResourceId key) {
  return queue.stated.empty() || FindAmount(queue.stated, key) != nullptr;
}

// Pods that wait count only if the queue's own share would hold them, of every resource. Two gangs that each need to
// borrow would otherwise keep each other out, or evict each other by turns.
bool HasWork(const QueueTree& tree, const Queue& queue, ResourceId key) {
  const Usage& usage = queue.usage;
  if (usage.used[workload::kPods].positive()) return true;
  if (!usage.wanted[workload::kPods].positive() || usage.wanted[key] > queue.deserved[key]) return false;
  return std::ranges::none_of(usage.wanted.Entries(), [&](const Amount& each) {
    const Quantity deserved = queue.deserved[each.key];
    return IsJudgedBy(queue, each.key) && each.value > deserved && tree.Capacity(each.key) > deserved;
  });
}

}  // namespace

bool QueueTree::HeldToDeserved(const Queue& queue, ResourceId key) const {
  if (!options_.strict || queue.parent == nullptr || queue.suspect) return false;
  if (!IsJudgedBy(queue, key)) return false;
  return std::ranges::any_of(queue.parent->children,
                             [&](const Queue* sibling) { return sibling != &queue && HasWork(*this, *sibling, key); });
}

std::optional<Quantity> QueueTree::Reach(const Queue& queue, ResourceId key) const {
  const std::optional<Quantity> capacity = Capacity(key);
  if (!capacity) return std::nullopt;
  return *capacity - queue.guaranteed_elsewhere[key];
}

// For a queue that does not state the key. Nothing if no queue beside or above it does either.
std::optional<Quantity> QueueTree::LeftBySiblings(const Queue& queue, ResourceId key) const {
  Quantity taken;
  bool stated_by_any = false;
  for (const Queue* above = queue.parent; above != nullptr; above = above->parent) {
    if (const Quantity* stated = FindAmount(above->stated_below, key)) {
      stated_by_any = true;
      taken += *stated;
    }
    if (const Quantity* stated = FindAmount(above->stated, key)) return *stated - taken;
  }
  if (!stated_by_any) return std::nullopt;
  if (const Quantity* most = FindAmount(root().capability, key); options_.cluster_grows) {
    return most != nullptr ? std::optional(*most - taken) : std::nullopt;
  }
  const std::optional<Quantity> capacity = Capacity(key);
  return capacity ? std::optional(*capacity - taken) : std::nullopt;
}

std::optional<Quantity> QueueTree::PinnedBound(const Queue& queue, ResourceId key) const {
  if (const Quantity* stated = FindAmount(queue.stated, key)) return *stated;
  std::optional<Quantity> left = LeftBySiblings(queue, key);
  if (!left) return std::nullopt;
  // The siblings that state nothing share it.
  for (const Queue* sibling : queue.parent->children) {
    if (sibling != &queue && FindAmount(sibling->stated, key) == nullptr) *left -= sibling->usage.pinned[key];
  }
  return std::max(*left, queue.guarantee[key]);
}

Quantity QueueTree::KeptOfCluster(const Queue& queue, ResourceId key) const {
  return options_.cluster_grows ? queue.committed_use[key] : queue.committed[key];
}

std::optional<Limit> QueueTree::Room(const Asker& asker, ResourceId key) const {
  std::optional<Limit> tightest;
  const auto bound = [&](Limit::Kind kind, const Queue* queue, Quantity room) {
    room = AtLeastZero(room);
    if (!tightest || room < tightest->room) tightest = {.kind = kind, .queue = queue, .key = key, .room = room};
  };
  Quantity credit = asker.promised != nullptr ? workload::AmountOf(*asker.promised, key) : Quantity();
  Quantity cluster_credit = options_.cluster_grows ? Quantity() : credit;
  for (const Queue* queue = asker.queue; queue != nullptr; queue = queue->parent) {
    if (queue == asker.below) return tightest;
    const Usage& usage = queue->usage;
    if (const Quantity* capability = FindAmount(queue->capability, key)) {
      const Quantity leaving = asker.later ? Quantity() : usage.leaving[key];
      bound(Limit::Kind::kCapability, queue, *capability - usage.used[key] - leaving);
      bound(Limit::Kind::kWithheld, queue, credit + AtLeastZero(*capability - queue->committed[key]));
    }
    if (const std::optional<Quantity> most = asker.pinned ? PinnedBound(*queue, key) : std::nullopt) {
      bound(Limit::Kind::kPinned, queue, *most - usage.pinned[key]);
    }
    if (HeldToDeserved(*queue, key) && Capacity(key) > queue->deserved[key]) {
      bound(Limit::Kind::kStrict, queue, queue->deserved[key] - usage.used[key]);
    }
    credit += AtLeastZero(queue->guarantee[key] - queue->committed[key]);
    if (queue->guarantee[key].positive())
      cluster_credit += AtLeastZero(queue->guarantee[key] - KeptOfCluster(*queue, key));
  }
  // With nothing kept for others, the nodes are the only bound, and say more about why.
  if (const Quantity kept = KeptOfCluster(root(), key); kept - root().usage.used[key] > cluster_credit) {
    if (const std::optional<Quantity> capacity = Capacity(key)) {
      bound(Limit::Kind::kClusterWithheld, &root(), cluster_credit + AtLeastZero(*capacity - kept));
    }
  }
  return tightest;
}

std::optional<Limit> QueueTree::Excess(const Asker& asker, ResourceId key, bool beyond_promise) const {
  const auto past = [&](Limit::Kind kind, const Queue* queue) {
    return Limit{.kind = kind, .queue = queue, .key = key};
  };
  bool commits = beyond_promise;
  for (const Queue* queue = asker.queue; queue != nullptr; queue = queue->parent) {
    const Usage& usage = queue->usage;
    if (const Quantity* capability = FindAmount(queue->capability, key)) {
      if (usage.used[key] > *capability) return past(Limit::Kind::kCapability, queue);
      if (commits && queue->committed[key] > *capability) return past(Limit::Kind::kWithheld, queue);
    }
    const std::optional<Quantity> most = asker.pinned ? PinnedBound(*queue, key) : std::nullopt;
    if (most && usage.pinned[key] > *most) return past(Limit::Kind::kPinned, queue);
    if (HeldToDeserved(*queue, key) && usage.used[key] > queue->deserved[key]) return past(Limit::Kind::kStrict, queue);
    commits = commits && queue->committed[key] > queue->guarantee[key];
  }
  const Quantity committed = KeptOfCluster(root(), key);
  if (commits && committed > root().usage.used[key] && committed > Capacity(key).value_or(committed)) {
    return past(Limit::Kind::kClusterWithheld, &root());
  }
  return std::nullopt;
}

}  // namespace berth::core
