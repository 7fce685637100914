#include "core/engine/queue/scheduling_queue.h"

#include <algorithm>

namespace berth::core {
namespace {

// About 20 ms.
constexpr int64_t kMostWastedSteps = 400'000;

template <typename Set, typename Item>
void SetMember(Set& set, const Item& item, bool member) {
  member ? void(set.insert(item)) : void(set.erase(item));
}

}  // namespace

SchedulingQueue::Lane& SchedulingQueue::LaneOf(QueueId queue) {
  if (lanes_.size() <= queue.index()) lanes_.resize(queue.index() + 1);
  return lanes_[queue.index()];
}

void SchedulingQueue::CountRunning(GangInfo& gang) {
  std::optional<std::pair<QueueId, int32_t>> now;
  if (gang.live > 0 || gang.holds_without_pods()) now.emplace(gang.queue->id, gang.priority);
  if (now == gang.filing.running_as) return;
  if (gang.filing.running_as) {
    std::map<int32_t, int32_t>& running = LaneOf(gang.filing.running_as->first).running;
    if (--running[gang.filing.running_as->second] == 0) running.erase(gang.filing.running_as->second);
  }
  if (now) ++LaneOf(now->first).running[now->second];
  gang.filing.running_as = now;
}

bool SchedulingQueue::RunsBelow(const Queue& queue, int32_t priority) {
  const std::map<int32_t, int32_t>& running = LaneOf(queue.id).running;
  return !running.empty() && running.begin()->first < priority;
}

void SchedulingQueue::File(GangInfo& gang, Rank::Call call) {
  CountRunning(gang);
  EquivalenceClass* before = gang.filing.equals;
  if (before != nullptr) Leave(gang, *before);
  if (IsQueued(gang.phase)) {
    const bool elastic = gang.whole();
    gang.filing.rank = {.call = call,
                        .minus_priority = -int64_t{gang.priority},
                        .elastic = elastic,
                        .share = elastic ? queues_.DominantShare(gang.used) : 0,
                        .created = gang.created};
    const auto [entry, added] = classes_.try_emplace(ClassKeyOf(gang));
    entry->second.key = &entry->first;
    Enter(gang, entry->second);
  }
  if (before != nullptr && before->gangs.empty()) Dismiss(*before);
}

void SchedulingQueue::Dismiss(EquivalenceClass& equals) {
  if (!equals.awake) SetListedAsleep(equals, false);
  if (equals.backing_off) backing_off_.erase({equals.backoff_until, &equals});
  deferred_.erase(&equals);
  rejudged_.erase(&equals);
  classes_.erase(classes_.find(*equals.key));
}

void SchedulingQueue::Leave(GangInfo& gang, EquivalenceClass& equals) {
  Lane& lane = LaneOf(equals.key->queue);
  if (equals.awake) SetListedAwake(equals, false);
  equals.gangs.erase(&gang);
  if (equals.awake && !equals.gangs.empty()) SetListedAwake(equals, true);
  lane.gangs.erase(&gang);
  gang.filing.equals = nullptr;
  changed_lanes_.insert(equals.key->queue);
  WakeBehind(equals.key->queue);
}

void SchedulingQueue::WakeBehind(QueueId queue) {
  for (EquivalenceClass* behind : Sleepers(LaneOf(queue).behind)) Wake(*behind);
}

void SchedulingQueue::Enter(GangInfo& gang, EquivalenceClass& equals) {
  Lane& lane = LaneOf(equals.key->queue);
  if (equals.awake && !equals.gangs.empty()) SetListedAwake(equals, false);
  equals.gangs.insert(&gang);
  if (equals.awake) SetListedAwake(equals, true);
  lane.gangs.insert(&gang);
  gang.filing.equals = &equals;
  gang.filing.queue = equals.key->queue;
  changed_lanes_.insert(equals.key->queue);
  // It may rank ahead of the gang that held the others up.
  if (lane.behind.contains(&equals)) Wake(equals);
}

void SchedulingQueue::SetListedAwake(EquivalenceClass& equals, bool listed) {
  if (equals.head().filing.rank.call != Rank::Call::kOrdinary) return SetMember(urgent_, &equals, listed);
  Classes& awake = LaneOf(equals.key->queue).awake;
  SetMember(awake, &equals, listed);
  awake_lanes_.Set(equals.key->queue, !awake.empty());
}

void SchedulingQueue::SetListedAsleep(EquivalenceClass& equals, bool listed) {
  if (!equals.sleep) return;
  const EquivalenceClass::Sleep& sleep = *equals.sleep;
  for (size_t i = 0; i < kWakeEvents; ++i) {
    const auto event = static_cast<WakeEvent>(i);
    if (!sleep.WakesOn(event)) continue;
    if (event == WakeEvent::kFreed && sleep.threshold) {
      const auto bucket = metered_.try_emplace(sleep.threshold->gauge).first;
      SetMember(bucket->second, std::pair(sleep.threshold->needed, &equals), listed);
      if (bucket->second.empty()) metered_.erase(bucket);
    } else {
      SetMember(event == WakeEvent::kQueueHead ? LaneOf(equals.key->queue).behind : sleepers_.at(i), &equals, listed);
    }
  }
}

void SchedulingQueue::BeginPass(Instant now) {
  // After the clock was set back, a backoff must not wait for it to catch up.
  const bool set_back = std::exchange(now_, now) > now;
  ++pass_;
  while (!backing_off_.empty() && (set_back || backing_off_.begin()->first <= now)) {
    EquivalenceClass& equals = *backing_off_.extract(backing_off_.begin()).value().second;
    equals.backing_off = false;
    equals.backoff_until = {};
    Wake(equals);
  }
}

std::optional<Instant> SchedulingQueue::next_backoff_end() const {
  return backing_off_.empty() ? std::nullopt : std::optional(backing_off_.begin()->first);
}

void SchedulingQueue::Charge(const GangInfo& gang, int64_t steps) { wasted_[{gang.queue->id, gang.key.ns}] += steps; }

EquivalenceClass* SchedulingQueue::Next() {
  while (EquivalenceClass* first = First()) {
    const int64_t* wasted =
        wasted_.empty() ? nullptr : Find(wasted_, std::pair(first->key->queue, first->head().key.ns));
    if (wasted == nullptr || *wasted < kMostWastedSteps) return first;
    SetListedAwake(*first, false);
    deferred_.insert(first);
  }
  wasted_.clear();
  for (EquivalenceClass* equals : std::exchange(deferred_, {})) {
    if (equals->awake) SetListedAwake(*equals, true);
  }
  return First();
}

EquivalenceClass* SchedulingQueue::First() {
  if (!urgent_.empty()) return *urgent_.begin();
  const std::optional<QueueId> queue = awake_lanes_.First();
  return queue ? *lanes_[queue->index()].awake.begin() : nullptr;
}

bool SchedulingQueue::Precedes(const GangInfo& a, const GangInfo& b) {
  if (a.queue == b.queue || a.filing.rank.call != Rank::Call::kOrdinary ||
      b.filing.rank.call != Rank::Call::kOrdinary) {
    return GangsByRank()(&a, &b);
  }
  return queues_.Precedes(*a.queue, *b.queue);
}

void SchedulingQueue::PutToSleep(EquivalenceClass& equals, EquivalenceClass::Sleep sleep) {
  const bool news = !equals.sleep || equals.sleep->verdict.message != sleep.verdict.message;
  if (news || equals.key->alone != nullptr) {
    rejudged_.insert(&equals);
    changed_lanes_.insert(equals.key->queue);
  }
  if (news && equals.sleep && !sleep.WakesOn(WakeEvent::kQueueHead)) WakeBehind(equals.key->queue);
  equals.sleep = std::move(sleep);
  Doze(equals);
}

void SchedulingQueue::Doze(EquivalenceClass& equals) {
  SetListedAwake(equals, false);
  equals.awake = false;
  equals.on_spec_in = 0;
  SetListedAsleep(equals, true);
}

void SchedulingQueue::WakeOnSpec(EquivalenceClass& equals) {
  Wake(equals);
  // Any change to the pods could have helped one of these.
  if (equals.awake && !equals.sleep->verdict.personal) equals.on_spec_in = pass_;
}

void SchedulingQueue::Wake(EquivalenceClass& equals) {
  equals.on_spec_in = 0;
  if (equals.awake) return;
  if (equals.backoff_until > now_) {
    if (!std::exchange(equals.backing_off, true)) backing_off_.emplace(equals.backoff_until, &equals);
    return;
  }
  equals.awake = true;
  SetListedAsleep(equals, false);
  if (!equals.gangs.empty()) SetListedAwake(equals, true);
}

void SchedulingQueue::WakeAll() {
  for (auto& [key, equals] : classes_) {
    equals.feasible_in = 0;
    Wake(equals);
  }
}

void SchedulingQueue::Wake(WakeEvent event, const Filter& helps) {
  const Sleepers& sleepers = SleepersOn(event);
  for (auto next = sleepers.begin(); next != sleepers.end();) {
    EquivalenceClass& equals = **next++;
    if (!equals.backing_off && helps(equals)) event == WakeEvent::kFreed ? WakeOnSpec(equals) : Wake(equals);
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

std::vector<GangInfo*> SchedulingQueue::TakeRejudged() {
  std::vector<GangInfo*> gangs;
  for (const EquivalenceClass* equals : std::exchange(rejudged_, {})) {
    gangs.insert(gangs.end(), equals->gangs.begin(), equals->gangs.end());
  }
  return gangs;
}

}  // namespace berth::core
