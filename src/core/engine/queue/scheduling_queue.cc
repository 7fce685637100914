#include "core/engine/queue/scheduling_queue.h"

#include <algorithm>
#include <utility>

namespace berth::core {
namespace {

// About 20 ms.
constexpr int64_t kMostWastedSteps = 400'000;

void Count(std::map<int32_t, int32_t>& counts, int32_t priority, int32_t change) {
  counts[priority] += change;
  if (counts[priority] == 0) counts.erase(priority);
}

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
  std::optional<Filing::Running> now;
  if (gang.live > 0 || gang.holds_without_pods()) {
    now = {.queue = gang.queue->id,
           .priority = gang.priority,
           .has_spare_members = gang.tally.total() > gang.spec.min_member};
  }
  const std::optional<Filing::Running> before = std::exchange(gang.filing.running_as, now);
  if (now == before) return;
  for (const auto& [as, change] : {std::pair(before, -1), std::pair(now, +1)}) {
    if (!as) continue;
    Count(LaneOf(as->queue).running, as->priority, change);
    if (as->has_spare_members) Count(LaneOf(as->queue).with_spare_members, as->priority, change);
  }
}

bool SchedulingQueue::RunsUpTo(const Queue& queue, int32_t priority) {
  const std::map<int32_t, int32_t>& running = LaneOf(queue.id).running;
  return !running.empty() && running.begin()->first <= priority;
}

bool SchedulingQueue::RunsSpareMembers(const Queue& queue, int32_t priority) {
  const std::map<int32_t, int32_t>& running = LaneOf(queue.id).with_spare_members;
  return !running.empty() && running.begin()->first <= priority;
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
    if (entry->second.gangs.empty()) {
      entry->second.ask = NextAsk(ledger_, gang);
      entry->second.reach = {};
    }
    Enter(gang, entry->second);
  }
  if (before != nullptr && before->gangs.empty()) Dismiss(*before);
}

void SchedulingQueue::Dismiss(EquivalenceClass& equals) {
  if (!equals.awake) SetListedAsleep(equals, false);
  if (equals.backing_off) backing_off_.erase({equals.backoff_until, &equals});
  deferred_.erase(&equals);
  borrowers_.erase(&equals);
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

void SchedulingQueue::Rerank(EquivalenceClass& equals) { equals.place = order_.PlaceOf(equals.head(), equals.ask); }

SchedulingQueue::Sleepers& SchedulingQueue::SleepersOn(WakeEvent event, const EquivalenceClass& equals) {
  if (event == WakeEvent::kQueueHead) return LaneOf(equals.key->queue).behind;
  if (event == WakeEvent::kUserHoldings) return limited_users_[equals.key->user];
  return sleepers_.at(std::to_underlying(event));
}

void SchedulingQueue::SetListedAwake(EquivalenceClass& equals, bool listed) {
  if (listed) Rerank(equals);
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
      Sleepers& sleepers = SleepersOn(event, equals);
      SetMember(sleepers, &equals, listed);
      if (event == WakeEvent::kUserHoldings && sleepers.empty()) limited_users_.erase(equals.key->user);
    }
  }
}

void SchedulingQueue::BeginPass(Instant now) {
  // After the clock was set back, a backoff must not wait for it to catch up.
  const bool set_back = std::exchange(now_, now) > now;
  ++pass_;
  round_ = Round::kWithinShare;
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

// A gang that does not fit anyway has its turn in order, so that what it reserves holds against those behind it.
bool SchedulingQueue::MustLetOwnersFirst(const EquivalenceClass& equals) {
  const GangInfo& gang = equals.head();
  if (round_ == Round::kAll || gang.filing.rank.call != Rank::Call::kOrdinary) return false;
  Lane& lane = LaneOf(equals.key->queue);
  if (lane.put_off && (gang.priority < *lane.put_off || gang.filing.rank.elastic || order_.IsByCreation(*gang.queue)))
    return true;
  if (round_ == Round::kShortBorrowers && order_.IsShort(gang, equals.ask)) return false;
  if (borrowers_.empty() && awake_lanes_.size() == 1 && lane.awake.size() == 1) return false;
  const Amounts& ask = equals.ask.amounts;
  if (!std::ranges::all_of(ask, [&](const Amount& each) { return queues_.IsFree(each); }) ||
      !queues_.WouldBorrow(*gang.queue, ask)) {
    return false;
  }
  if (!lane.put_off) lane.put_off = gang.priority;
  return true;
}

void SchedulingQueue::Relist(Sleepers& set_aside) {
  for (EquivalenceClass* equals : std::exchange(set_aside, {})) {
    if (!equals->awake) continue;
    // A gang that has come or gone meanwhile has had it listed.
    SetListedAwake(*equals, false);
    SetListedAwake(*equals, true);
  }
}

EquivalenceClass* SchedulingQueue::Next() {
  while (EquivalenceClass* first = First()) {
    const int64_t* wasted =
        wasted_.empty() ? nullptr : Find(wasted_, std::pair(first->key->queue, first->head().key.ns));
    const bool wasteful = wasted != nullptr && *wasted >= kMostWastedSteps;
    if (!wasteful && !MustLetOwnersFirst(*first)) return first;
    SetListedAwake(*first, false);
    (wasteful ? deferred_ : borrowers_).insert(first);
    if (!wasteful) put_off_lanes_.insert(first->key->queue);
  }
  for (const QueueId queue : std::exchange(put_off_lanes_, {})) LaneOf(queue).put_off.reset();
  if (!borrowers_.empty()) {
    round_ = round_ == Round::kWithinShare ? Round::kShortBorrowers : Round::kAll;
    Relist(borrowers_);
    return Next();
  }
  wasted_.clear();
  Relist(deferred_);
  return First();
}

EquivalenceClass* SchedulingQueue::First() {
  if (!urgent_.empty()) return *urgent_.begin();
  const std::optional<QueueId> queue = awake_lanes_.First();
  if (!queue) return nullptr;
  // A start can only set its user's other gangs back, so it is enough to check the one that seems to be first.
  Classes& awake = lanes_[queue->index()].awake;
  for (EquivalenceClass* checked = nullptr; awake.size() > 1 && checked != *awake.begin();) {
    checked = awake.extract(awake.begin()).value();
    Rerank(*checked);
    awake.insert(checked);
  }
  return *awake.begin();
}

void SchedulingQueue::Walk(const Queue& queue, const std::function<bool(GangInfo&)>& visit) {
  struct Cursor {
    Place place;
    const EquivalenceClass* equals;
    Gangs::const_iterator gang;

    bool operator>(const Cursor& other) const {
      const auto order = place <=> other.place;
      return std::is_eq(order) ? (*gang)->key > (*other.gang)->key : std::is_gt(order);
    }
  };
  StringMap<Granted> ahead;
  const auto place_of = [&](const Cursor& cursor) {
    const Granted* taken = Find(ahead, cursor.equals->key->user);
    return order_.PlaceOf(**cursor.gang, cursor.equals->ask, taken != nullptr ? *taken : Granted());
  };
  std::vector<Cursor> heap;
  for (auto entry = classes_.lower_bound({.queue = queue.id, .priority = INT32_MIN});
       entry != classes_.end() && entry->first.queue == queue.id; ++entry) {
    Cursor& cursor = heap.emplace_back(Place(), &entry->second, entry->second.gangs.begin());
    cursor.place = place_of(cursor);
  }
  std::make_heap(heap.begin(), heap.end(), std::greater<>());
  while (!heap.empty()) {
    std::pop_heap(heap.begin(), heap.end(), std::greater<>());
    Cursor& next = heap.back();
    if (heap.size() == 1 || place_of(next) == next.place) {
      if (!visit(**next.gang)) return;
      if (heap.size() > 1 && !next.equals->stands_aside()) {
        Granted& taken = ahead[next.equals->key->user];
        taken = {.gpus = taken.gpus + next.equals->ask.gpus, .gangs = taken.gangs + 1};
      }
      if (++next.gang == next.equals->gangs.end()) {
        heap.pop_back();
        continue;
      }
    }
    if (heap.size() > 1) next.place = place_of(next);
    std::push_heap(heap.begin(), heap.end(), std::greater<>());
  }
}

void SchedulingQueue::WakeUser(const std::string& user) {
  const Sleepers* sleepers = Find(limited_users_, user);
  if (sleepers == nullptr) return;
  for (EquivalenceClass* equals : Sleepers(*sleepers)) Wake(*equals);
}

void SchedulingQueue::PutToSleep(EquivalenceClass& equals, EquivalenceClass::Sleep sleep) {
  const bool news = !equals.sleep || equals.sleep->verdict.message != sleep.verdict.message;
  if (news || equals.key->alone != nullptr) {
    rejudged_.insert(&equals);
    changed_lanes_.insert(equals.key->queue);
  }
  if (news && equals.sleep && !sleep.WakesOn(WakeEvent::kQueueHead)) WakeBehind(equals.key->queue);
  if (!equals.sleep || equals.sleep->verdict.kind != sleep.verdict.kind) new_verdicts_ = true;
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
