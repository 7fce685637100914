#include "core/engine/actions/wake.h"

#include <algorithm>
#include <utility>

#include "core/engine/actions/verdict.h"
#include "core/engine/gang/earliest.h"
#include "core/eviction/eviction_rules.h"
#include "core/placement/eligibility.h"

namespace berth::core {
namespace {

// Nothing for no bound.
std::optional<Quantity> RoomOn(Ledger& ledger, const EquivalenceClass::Threshold::Gauge& gauge) {
  if (!gauge.key.valid()) return ledger.index().free_accelerators();
  if (gauge.queue == nullptr) return ledger.index().free()[gauge.key];
  const std::optional<Limit> limit = ledger.queues().Room({.queue = gauge.queue, .pinned = gauge.pinned}, gauge.key);
  return limit ? std::optional(limit->room) : std::nullopt;
}

bool HasAnyRoomOf(Ledger& ledger, const GangInfo& gang, ResourceId key) {
  const std::optional<Limit> limit = ledger.queues().Room({.queue = gang.queue, .promised = &gang.promised}, key);
  return !limit || limit->room.positive();
}

}  // namespace

bool Waker::CouldUse(const EquivalenceClass& equals, const Changes& changes) {
  Ledger& ledger = context_.ledger;
  const Refusal& verdict = equals.sleep->verdict;
  const GangInfo& gang = equals.head();
  if (changes.freed_anywhere || (gang.waiting.size() > 1 && (gang.filing.rank.elastic || verdict.limit))) return true;
  if (verdict.limit) {
    if (HasAnyRoomOf(ledger, gang, verdict.limit->key)) return true;
    // Only devices that are charged under other keys could help it.
    if (!ledger.names().IsDevice(verdict.limit->key)) return false;
  } else if (verdict.kind != Refusal::Kind::kNoRoom) {
    return verdict.kind == Refusal::Kind::kSearchBudget && !changes.freed.empty();
  } else if (verdict.reserved) {
    return true;
  } else if (changes.oldest_freed > equals.refused_in) {
    // A pod that came and went since the refusal leaves things as they were then.
    return false;
  }
  const auto helps = [&](const Shape& shape) {
    Survey(ledger, *shape.key.feasible, context_.StartTerms().exclusive_accelerators);
    return std::ranges::any_of(changes.freed, [&](NodeId id) {
      const Node* node = ledger.FindNode(id);
      // The claims of a gang that is like no other may be allocated already.
      return node != nullptr && MayFit(ledger, shape, *node, equals.key->alone == nullptr);
    });
  };
  if (equals.has_pod_sets())
    return std::ranges::any_of(equals.placeholder_shapes, [&](const auto& shape) { return helps(*shape); });
  return std::ranges::any_of(gang.waiting,
                             [&](const auto& entry) { return helps(*(*entry.second.pods.begin())->shape); });
}

bool Waker::IsStillWorthATry(const EquivalenceClass& equals, const Changes& changes) {
  const std::optional<EquivalenceClass::Threshold>& threshold = equals.sleep->threshold;
  if (!threshold) return CouldUse(equals, changes);
  return threshold->needed <= RoomOn(context_.ledger, threshold->gauge).value_or(threshold->needed);
}

void Waker::WakeMetered() {
  context_.scheduling_queue.WakeMetered(
      [&](const SchedulingQueue::Gauge& gauge) { return RoomOn(context_.ledger, gauge); });
}

void Waker::Save(const Changes& changes) {
  reservations_.Changed(changes);
  saved_.victims = saved_.victims || changes.victims;
  saved_.oldest_freed = std::min(saved_.oldest_freed, changes.oldest_freed);
  for (const auto& [queue, priority] : changes.evictable) saved_.NoteEvictable(queue, priority);
}

void Waker::Deliver(const Changes& changes) {
  SchedulingQueue& queue = context_.scheduling_queue;
  if (changes.cluster) return queue.WakeAll();
  if (changes.neighbours) {
    queue.Wake(WakeEvent::kNeighbours, [&](const EquivalenceClass& equals) {
      const std::optional<uint64_t>& state = equals.sleep->neighbours;
      return !state || state != NeighbourState(context_.ledger, equals.head());
    });
  }
  if (!changes.released) return;
  evictor_.RoomFreed();
  WakeMetered();
  queue.Wake(WakeEvent::kFreed, [&](EquivalenceClass& equals) {
    if (CouldUse(equals, changes)) return true;
    // Its refusal now rests on later pods too, which may have taken what was freed.
    if (changes.oldest_freed <= equals.refused_in) equals.refused_in = context_.moment;
    return false;
  });
}

void Waker::VictimsAt(Instant when) { victims_due_ = Earliest(victims_due_, when); }

bool Waker::AnyNewBorrower() const {
  Ledger& ledger = context_.ledger;
  return std::ranges::any_of(saved_.evictable, [&](const auto& entry) {
    for (const Queue* queue = &ledger.queues().At(entry.first); queue->parent != nullptr; queue = queue->parent) {
      for (size_t i = 0; i < ledger.names().size(); ++i) {
        const ResourceId key(i);
        if (!WithinDeserved(*queue, key, queue->usage.promised[key])) return true;
      }
    }
    return false;
  });
}

void Waker::DeliverSaved() {
  SchedulingQueue& queue = context_.scheduling_queue;
  QueueTree& tree = context_.ledger.queues();
  if (victims_due_ && *victims_due_ <= context_.now) {
    victims_due_.reset();
    saved_.victims = true;
  }
  if (reservations_.Review() && evictor_.grounds().AnyForHolders()) saved_.victims = true;

  if (queue.anyone_sleeps()) {
    context_.policy.rebalance_after ? tree.SettleFairShares() : tree.SettleShares();
    const bool shares_moved = tree.TakeSharesMoved();
    const bool for_all = saved_.victims || shares_moved || AnyNewBorrower();
    queue.Wake(WakeEvent::kVictims, [&](const EquivalenceClass& equals) {
      const int32_t* lowest = Find(saved_.evictable, equals.key->queue);
      const bool concerned =
          for_all || saved_.oldest_freed <= equals.refused_in || (lowest != nullptr && *lowest <= equals.key->priority);
      // One that has warned others must take that back if it may no longer evict.
      return concerned && (!equals.head().claimant.warned.empty() ||
                           !context_.cache.standings().slow_leavers().empty() || evictor_.MightEvict(equals.head()));
    });

    // What is reserved against whom rests on the shares, and so on nearly everything.
    queue.Wake(WakeEvent::kReservation, [](const EquivalenceClass&) { return true; });
    // With strict reclaim, a queue's bound also moves with its siblings' demand.
    if (context_.policy.reclaim == Policy::Reclaim::kStrict) {
      WakeMetered();
      queue.Wake(WakeEvent::kFreed,
                 [](const EquivalenceClass& equals) { return equals.sleep->verdict.limit.has_value(); });
    }
  }
  saved_ = {};
}

}  // namespace berth::core
