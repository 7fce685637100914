#include "core/engine/queue/equivalence_class.h"

#include <algorithm>
#include <utility>

#include "core/placement/eligibility.h"

namespace berth::core {

bool EquivalenceClass::Sleep::WakesOn(WakeEvent event) const {
  if (hopeless) return false;
  if (verdict.kind == Refusal::Kind::kUserLimit) return event == WakeEvent::kUserHoldings;
  const bool behind = verdict.kind == Refusal::Kind::kBehind;
  switch (event) {
    case WakeEvent::kFreed:
      return !behind;
    case WakeEvent::kNeighbours:
      return verdict.personal;
    case WakeEvent::kVictims:
      return may_evict;
    case WakeEvent::kReservation:
      return verdict.reserved || plan_kept_out;
    case WakeEvent::kQueueHead:
      return behind;
    case WakeEvent::kUserHoldings:
      break;
  }
  return false;
}

const EquivalenceClass::Reach& EquivalenceClass::Surveyed(Ledger& ledger, bool exclusive_accelerators) const {
  if (std::exchange(reach.epoch, ledger.epoch()) == ledger.epoch()) return reach;
  if (reach.kinds.empty()) reach.kinds = KindsOfPods(ledger, head());
  reach.nodes.Clear();
  for (const PodKind& kind : reach.kinds) reach.nodes |= Survey(ledger, *kind.feasible, exclusive_accelerators).nodes;
  return reach;
}

EquivalenceClass::Key ClassKeyOf(const GangInfo& gang) {
  const Rank& rank = gang.filing.rank;
  EquivalenceClass::Key key{.queue = gang.queue->id,
                            .priority = gang.priority,
                            .user = gang.user,
                            .ran = RoughTimeRun(gang),
                            .needed = rank.elastic ? 0 : std::max(1, gang.spec.min_member - gang.tally.total()),
                            .min_resources = gang.min_resources,
                            .admitted = gang.admitted,
                            .podless = gang.phase == Phase::kAwaitingAdmission,
                            .topology = gang.spec.topology};
  bool alone = rank.call != Rank::Call::kOrdinary || gang.never_preempts || !gang.claimant.warned.empty() ||
               !gang.spec.sub_groups.empty() || ((gang.admitted || gang.spec.topology) && gang.live > 0) ||
               (rank.elastic && gang.waiting.size() > 1);
  if (key.podless && gang.pod_sets) {
    // Pod sets are the minimum itself, so the minimums of tasks say no more.
    key.podless = gang.pod_sets->by_amounts;
    if (!key.podless) key.pod_sets = gang.pod_sets->gists;
    if (alone || (gang.pod_sets->singular && !key.podless)) key.alone = &gang;
    return key;
  }
  alone = alone || !gang.spec.min_task_member.empty();
  for (const auto& [batch_key, batch] : gang.waiting) {
    alone = alone || !batch_key.solo.empty();
    if (alone) break;
    key.shapes.emplace_back(batch_key.shape, rank.elastic ? 0 : std::min<size_t>(batch.pods.size(), key.needed));
  }
  if (alone) key.alone = &gang;
  return key;
}

}  // namespace berth::core
