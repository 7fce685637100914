#include "core/engine/queue/scheduling_queue.h"

#include <algorithm>

namespace berth::core {
namespace {

template <typename Set, typename Item>
void SetMember(Set& set, const Item& item, bool member) {
  member ? void(set.insert(item)) : void(set.erase(item));
}

EquivalenceClass::Key ClassKeyOf(const GangInfo& gang, const Rank& rank) {
  EquivalenceClass::Key key{.queue = gang.queue->id,
                            .priority = gang.priority,
                            .needed = rank.elastic ? 0 : std::max(1, gang.spec.min_member - gang.tally.total()),
                            .min_resources = gang.min_resources,
                            .admitted = gang.admitted,
                            .podless = gang.obstacle || gang.waiting.empty(),
                            .topology = gang.spec.topology};
  bool alone = rank.call != Rank::Call::kOrdinary || gang.never_preempts || !gang.spec.sub_groups.empty() ||
               ((gang.admitted || gang.spec.topology) && gang.live > 0) || (rank.elastic && gang.waiting.size() > 1);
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

}  // namespace

SchedulingQueue::Lane& SchedulingQueue::LaneOf(QueueId queue) {
  if (lanes_.size() <= queue.index()) lanes_.resize(queue.index() + 1);
  return lanes_[queue.index()];
}

void SchedulingQueue::CountRunning(GangInfo& gang) {
  std::optional<std::pair<QueueId, int32_t>> now;
  if (gang.live > 0) now.emplace(gang.queue->id, gang.priority);
  if (now == gang.running_as) return;
  if (gang.running_as) {
    std::map<int32_t, int32_t>& running = LaneOf(gang.running_as->first).running;
    if (--running[gang.running_as->second] == 0) running.erase(gang.running_as->second);
  }
  if (now) ++LaneOf(now->first).running[now->second];
  gang.running_as = now;
}

bool SchedulingQueue::RunsBelow(const Queue& queue, int32_t priority) {
  const std::map<int32_t, int32_t>& running = LaneOf(queue.id).running;
  return !running.empty() && running.begin()->first < priority;
}

void SchedulingQueue::File(GangInfo& gang, bool waits, Rank::Call call) {
  CountRunning(gang);
  EquivalenceClass* before = gang.equals;
  if (before != nullptr) Leave(gang, *before);
  if (waits) {
    const bool elastic = gang.whole();
    gang.rank = {.call = call,
                 .minus_priority = -int64_t{gang.priority},
                 .elastic = elastic,
                 .share = elastic ? queues_.DominantShare(gang.used) : 0,
                 .created = gang.created};
    const auto [entry, added] = classes_.try_emplace(ClassKeyOf(gang, gang.rank));
    entry->second.key = &entry->first;
    Enter(gang, entry->second);
  }
  if (before == nullptr || !before->gangs.empty()) return;
  if (!before->awake) SetListedAsleep(*before, false);
  rejudged_.erase(before);
  classes_.erase(classes_.find(*before->key));
}

void SchedulingQueue::Leave(GangInfo& gang, EquivalenceClass& equals) {
  Lane& lane = LaneOf(equals.key->queue);
  if (equals.awake) SetListedAwake(equals, false);
  equals.gangs.erase(&gang);
  if (equals.awake && !equals.gangs.empty()) SetListedAwake(equals, true);
  lane.gangs.erase(&gang);
  gang.equals = nullptr;
  changed_lanes_.insert(equals.key->queue);
  for (EquivalenceClass* behind : std::set(lane.behind)) Wake(*behind);
}

void SchedulingQueue::Enter(GangInfo& gang, EquivalenceClass& equals) {
  Lane& lane = LaneOf(equals.key->queue);
  if (equals.awake && !equals.gangs.empty()) SetListedAwake(equals, false);
  equals.gangs.insert(&gang);
  if (equals.awake) SetListedAwake(equals, true);
  lane.gangs.insert(&gang);
  gang.equals = &equals;
  changed_lanes_.insert(equals.key->queue);
  // It may rank ahead of the gang that held the others up.
  if (lane.behind.contains(&equals)) Wake(equals);
}

void SchedulingQueue::SetListedAwake(EquivalenceClass& equals, bool listed) {
  if (equals.head().rank.call != Rank::Call::kOrdinary) return SetMember(urgent_, &equals, listed);
  Classes& awake = LaneOf(equals.key->queue).awake;
  SetMember(awake, &equals, listed);
  awake_lanes_.Set(equals.key->queue, !awake.empty());
}

void SchedulingQueue::SetListedAsleep(EquivalenceClass& equals, bool listed) {
  if (!equals.sleep || equals.sleep->hopeless) return;
  const EquivalenceClass::Sleep& sleep = *equals.sleep;
  if (sleep.verdict.personal) SetMember(personal_, &equals, listed);
  if (sleep.verdict.kind == Refusal::Kind::kBehind) return SetMember(LaneOf(equals.key->queue).behind, &equals, listed);
  if (!sleep.threshold) return SetMember(unmetered_, &equals, listed);
  const auto bucket = metered_.try_emplace(sleep.threshold->gauge).first;
  SetMember(bucket->second, std::pair(sleep.threshold->needed, &equals), listed);
  if (bucket->second.empty()) metered_.erase(bucket);
}

EquivalenceClass* SchedulingQueue::Next() {
  if (!urgent_.empty()) return *urgent_.begin();
  const std::optional<QueueId> queue = awake_lanes_.First();
  return queue ? *lanes_[queue->index()].awake.begin() : nullptr;
}

bool SchedulingQueue::Precedes(const GangInfo& a, const GangInfo& b) {
  if (a.queue == b.queue || a.rank.call != Rank::Call::kOrdinary || b.rank.call != Rank::Call::kOrdinary) {
    return GangsByRank()(&a, &b);
  }
  return queues_.Precedes(*a.queue, *b.queue);
}

void SchedulingQueue::PutToSleep(EquivalenceClass& equals, EquivalenceClass::Sleep sleep) {
  SetListedAwake(equals, false);
  if (!equals.sleep || equals.sleep->verdict.message != sleep.verdict.message || equals.key->alone != nullptr) {
    rejudged_.insert(&equals);
    changed_lanes_.insert(equals.key->queue);
  }
  equals.awake = equals.on_spec = false;
  equals.sleep = std::move(sleep);
  SetListedAsleep(equals, true);
}

void SchedulingQueue::Doze(EquivalenceClass& equals) {
  SetListedAwake(equals, false);
  equals.awake = equals.on_spec = false;
  SetListedAsleep(equals, true);
}

void SchedulingQueue::WakeOnSpec(EquivalenceClass& equals) {
  Wake(equals);
  // Any change to the pods could have helped one of these.
  equals.on_spec = !equals.sleep->verdict.personal;
}

void SchedulingQueue::Wake(EquivalenceClass& equals) {
  equals.on_spec = false;
  if (std::exchange(equals.awake, true)) return;
  SetListedAsleep(equals, false);
  if (!equals.gangs.empty()) SetListedAwake(equals, true);
}

void SchedulingQueue::WakeAll() {
  for (auto& [key, equals] : classes_) {
    equals.feasible_in = 0;
    Wake(equals);
  }
}

void SchedulingQueue::WakeIf(const std::function<bool(const EquivalenceClass&)>& chosen) {
  for (auto& [key, equals] : classes_) {
    if ((!equals.awake || equals.on_spec) && !equals.hopeless() && chosen(equals)) Wake(equals);
  }
}

void SchedulingQueue::WakeUnmeteredIf(const std::function<bool(const EquivalenceClass&)>& chosen) {
  for (auto next = unmetered_.begin(); next != unmetered_.end();) {
    if (EquivalenceClass& equals = **next++; chosen(equals)) WakeOnSpec(equals);
  }
}

void SchedulingQueue::WakeMetered(
    const std::function<std::optional<Quantity>(const EquivalenceClass::Threshold::Gauge&)>& room) {
  std::vector<EquivalenceClass*> met;
  for (const auto& [gauge, sleepers] : metered_) {
    const std::optional<Quantity> shown = room(gauge);
    for (const auto& [needed, equals] : sleepers) {
      if (shown && needed > *shown) break;
      met.push_back(equals);
    }
  }
  for (EquivalenceClass* equals : met) WakeOnSpec(*equals);
}

void SchedulingQueue::WakePersonal() {
  while (!personal_.empty()) Wake(**personal_.begin());
}

std::vector<GangInfo*> SchedulingQueue::TakeRejudged() {
  std::vector<GangInfo*> gangs;
  for (const EquivalenceClass* equals : std::exchange(rejudged_, {})) {
    gangs.insert(gangs.end(), equals->gangs.begin(), equals->gangs.end());
  }
  return gangs;
}

}  // namespace berth::core
