#include "core/engine/line.h"

#include <algorithm>

namespace berth::core {
namespace {

template <typename Set, typename Item>
void SetMember(Set& set, const Item& item, bool member) {
  member ? void(set.insert(item)) : void(set.erase(item));
}

Cohort::Key CohortKeyOf(const Entrant& gang, const Rank& rank) {
  Cohort::Key key{.queue = gang.queue->id,
                  .priority = gang.priority,
                  .needed = rank.elastic ? 0 : std::max(1, gang.spec.min_member - gang.tally.total()),
                  .min_resources = gang.min_resources,
                  .admitted = gang.admitted,
                  .podless = gang.obstacle || gang.waiting.empty(),
                  .topology = gang.spec.topology};
  bool alone = rank.call != Rank::Call::kOrdinary || gang.never_preempts || !gang.spec.sub_groups.empty() ||
               ((gang.admitted || gang.spec.topology) && gang.live > 0) || (rank.elastic && gang.waiting.size() > 1);
  if (key.podless && gang.outline) {
    // An outline is the minimum itself, so the minimums of tasks say no more.
    key.podless = gang.outline->by_amounts;
    if (!key.podless) key.outline = gang.outline->gists;
    if (alone || (gang.outline->singular && !key.podless)) key.alone = &gang;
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

Line::Lane& Line::LaneOf(QueueId queue) {
  if (lanes_.size() <= queue.index()) lanes_.resize(queue.index() + 1);
  return lanes_[queue.index()];
}

void Line::CountRunning(Entrant& gang) {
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

bool Line::RunsBelow(const Queue& queue, int32_t priority) {
  const std::map<int32_t, int32_t>& running = LaneOf(queue.id).running;
  return !running.empty() && running.begin()->first < priority;
}

void Line::File(Entrant& gang, bool waits, Rank::Call call) {
  CountRunning(gang);
  Cohort* before = gang.cohort;
  if (before != nullptr) Leave(gang, *before);
  if (waits) {
    const bool elastic = gang.whole();
    gang.rank = {.call = call,
                 .minus_priority = -int64_t{gang.priority},
                 .elastic = elastic,
                 .share = elastic ? queues_.DominantShare(gang.used) : 0,
                 .created = gang.created};
    const auto [entry, added] = cohorts_.try_emplace(CohortKeyOf(gang, gang.rank));
    entry->second.key = &entry->first;
    Enter(gang, entry->second);
  }
  if (before == nullptr || !before->gangs.empty()) return;
  if (!before->awake) SetListedAsleep(*before, false);
  rejudged_.erase(before);
  cohorts_.erase(cohorts_.find(*before->key));
}

void Line::Leave(Entrant& gang, Cohort& cohort) {
  Lane& lane = LaneOf(cohort.key->queue);
  if (cohort.awake) SetListedAwake(cohort, false);
  cohort.gangs.erase(&gang);
  if (cohort.awake && !cohort.gangs.empty()) SetListedAwake(cohort, true);
  lane.gangs.erase(&gang);
  gang.cohort = nullptr;
  changed_lanes_.insert(cohort.key->queue);
  for (Cohort* behind : std::set(lane.behind)) Wake(*behind);
}

void Line::Enter(Entrant& gang, Cohort& cohort) {
  Lane& lane = LaneOf(cohort.key->queue);
  if (cohort.awake && !cohort.gangs.empty()) SetListedAwake(cohort, false);
  cohort.gangs.insert(&gang);
  if (cohort.awake) SetListedAwake(cohort, true);
  lane.gangs.insert(&gang);
  gang.cohort = &cohort;
  changed_lanes_.insert(cohort.key->queue);
  // It may rank ahead of the gang that held the others up.
  if (lane.behind.contains(&cohort)) Wake(cohort);
}

void Line::SetListedAwake(Cohort& cohort, bool listed) {
  if (cohort.head().rank.call != Rank::Call::kOrdinary) return SetMember(urgent_, &cohort, listed);
  Cohorts& awake = LaneOf(cohort.key->queue).awake;
  SetMember(awake, &cohort, listed);
  awake_lanes_.Set(cohort.key->queue, !awake.empty());
}

void Line::SetListedAsleep(Cohort& cohort, bool listed) {
  if (!cohort.sleep || cohort.sleep->hopeless) return;
  const Cohort::Sleep& sleep = *cohort.sleep;
  if (sleep.verdict.personal) SetMember(personal_, &cohort, listed);
  if (sleep.verdict.kind == Refusal::Kind::kBehind) return SetMember(LaneOf(cohort.key->queue).behind, &cohort, listed);
  if (!sleep.threshold) return SetMember(unmetered_, &cohort, listed);
  const auto bucket = metered_.try_emplace(sleep.threshold->gauge).first;
  SetMember(bucket->second, std::pair(sleep.threshold->needed, &cohort), listed);
  if (bucket->second.empty()) metered_.erase(bucket);
}

Cohort* Line::Next() {
  if (!urgent_.empty()) return *urgent_.begin();
  const std::optional<QueueId> queue = awake_lanes_.First();
  return queue ? *lanes_[queue->index()].awake.begin() : nullptr;
}

bool Line::Precedes(const Entrant& a, const Entrant& b) {
  if (a.queue == b.queue || a.rank.call != Rank::Call::kOrdinary || b.rank.call != Rank::Call::kOrdinary) {
    return EntrantsByRank()(&a, &b);
  }
  return queues_.Precedes(*a.queue, *b.queue);
}

void Line::PutToSleep(Cohort& cohort, Cohort::Sleep sleep) {
  SetListedAwake(cohort, false);
  if (!cohort.sleep || cohort.sleep->verdict.message != sleep.verdict.message || cohort.key->alone != nullptr) {
    rejudged_.insert(&cohort);
    changed_lanes_.insert(cohort.key->queue);
  }
  cohort.awake = cohort.on_spec = false;
  cohort.sleep = std::move(sleep);
  SetListedAsleep(cohort, true);
}

void Line::Doze(Cohort& cohort) {
  SetListedAwake(cohort, false);
  cohort.awake = cohort.on_spec = false;
  SetListedAsleep(cohort, true);
}

void Line::WakeOnSpec(Cohort& cohort) {
  Wake(cohort);
  // Any change to the pods could have helped one of these.
  cohort.on_spec = !cohort.sleep->verdict.personal;
}

void Line::Wake(Cohort& cohort) {
  cohort.on_spec = false;
  if (std::exchange(cohort.awake, true)) return;
  SetListedAsleep(cohort, false);
  if (!cohort.gangs.empty()) SetListedAwake(cohort, true);
}

void Line::WakeAll() {
  for (auto& [key, cohort] : cohorts_) {
    cohort.feasible_in = 0;
    Wake(cohort);
  }
}

void Line::WakeIf(const std::function<bool(const Cohort&)>& chosen) {
  for (auto& [key, cohort] : cohorts_) {
    if ((!cohort.awake || cohort.on_spec) && !cohort.hopeless() && chosen(cohort)) Wake(cohort);
  }
}

void Line::WakeUnmeteredIf(const std::function<bool(const Cohort&)>& chosen) {
  for (auto next = unmetered_.begin(); next != unmetered_.end();) {
    if (Cohort& cohort = **next++; chosen(cohort)) WakeOnSpec(cohort);
  }
}

void Line::WakeMetered(const std::function<std::optional<Quantity>(const Cohort::Threshold::Gauge&)>& room) {
  std::vector<Cohort*> met;
  for (const auto& [gauge, sleepers] : metered_) {
    const std::optional<Quantity> shown = room(gauge);
    for (const auto& [needed, cohort] : sleepers) {
      if (shown && needed > *shown) break;
      met.push_back(cohort);
    }
  }
  for (Cohort* cohort : met) WakeOnSpec(*cohort);
}

void Line::WakePersonal() {
  while (!personal_.empty()) Wake(**personal_.begin());
}

std::vector<Entrant*> Line::TakeRejudged() {
  std::vector<Entrant*> gangs;
  for (const Cohort* cohort : std::exchange(rejudged_, {})) {
    gangs.insert(gangs.end(), cohort->gangs.begin(), cohort->gangs.end());
  }
  return gangs;
}

}  // namespace berth::core
