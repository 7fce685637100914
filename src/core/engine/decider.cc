#include "core/engine/decider.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/engine/admission.h"
#include "core/engine/memory.h"
#include "core/engine/standing.h"
#include "core/engine/upkeep.h"
#include "core/placement/eligibility.h"

namespace berth::core {
namespace {

// How often a hold is checked for victims that are overdue.
constexpr Duration kHoldCheck = std::chrono::seconds(30);

bool HasRoomFor(Ledger& ledger, const Node& node, const Shape& shape, bool counts_devices) {
  if (counts_devices && !ledger.index().WithAccelerators(shape.key.siting->least_stock).Test(node.rank)) return false;
  return std::ranges::all_of(shape.key.requests, [&](const Amount& ask) {
    return ask.value <= node.Free(ask.key) || !node.Supplies(shape, ask.key);
  });
}

// Nothing for no bound.
std::optional<Quantity> RoomOn(Ledger& ledger, const Cohort::Threshold::Gauge& gauge) {
  if (!gauge.key.valid()) return ledger.index().free_accelerators();
  if (gauge.queue == nullptr) return ledger.index().free()[gauge.key];
  const std::optional<Limit> limit = ledger.queues().Room({.queue = gauge.queue, .pinned = gauge.pinned}, gauge.key);
  return limit ? std::optional(limit->room) : std::nullopt;
}

bool HasAnyRoomOf(Ledger& ledger, const Entrant& gang, ResourceId key) {
  const std::optional<Limit> limit = ledger.queues().Room({.queue = gang.queue, .promised = &gang.promised}, key);
  return !limit || limit->room.positive();
}

// Held units start one by one, so each must leave the gang whole without the others.
bool HoldMakesWhole(const Entrant& gang) {
  if (gang.held.size() == 1) return gang.whole();
  Tally tally = gang.tally;
  for (const Unit& unit : gang.held) {
    for (const Pod* pod : unit) tally.Add(pod->position, gang.spec, -1);
  }
  return tally.Met(gang.spec);
}

void RemindOfRestingPods(Context& context, Entrant& gang) {
  for (const Pod* pod : gang.members) {
    if (pod->blocker && pod->rest_until > context.now) context.RemindAt(gang, pod->rest_until);
  }
}

}  // namespace

void Decider::Sweep::Arm(Instant earliest) {
  const Instant when = std::max(earliest, last + period);
  due = std::min(due.value_or(when), when);
}

bool Decider::Sweep::Fire(Instant now) {
  // After the clock was set back, a sweep must not wait for it to catch up.
  if (last > now) last = now - period;
  if (!due || *due > now) return false;
  due.reset();
  last = now;
  return true;
}

Effects Decider::Decide(Instant now) {
  context_.now = now;
  ++context_.moment;
  FireTimers();
  context_.roster.Settle(now, context_.moment);
  evictor_.BeginRound();
  if (arbiter_.Review()) context_.roster.Settle(now, context_.moment);
  for (Entrant* gang : context_.roster.TakeTouched()) Refile(*gang, true);

  Changes& changes = context_.roster.changes();
  if (changes.any) sweep_.Arm(now);
  const bool sweeping = sweep_.Fire(now) || changes.everything;
  if (changes.released || sweeping) RetryHolds(sweeping);
  if (slow_sweep_.Fire(now)) context_.line.WakeIf([](const Cohort&) { return true; });
  if (sweeping) {
    evictor_.BeginSweep();
    WakeMetered();
    // The holder's quota may no longer allow it.
    context_.line.WakeIf([&](const Cohort& cohort) {
      return cohort.sleep->verdict.reserved || reservation_.IsHeldBy(cohort) || evictor_.MightEvict(cohort.head());
    });
  }
  // Serving one gang can help another: a pod that it has affinity for starts, or a promise ends.
  bool active = changes.any;
  do {
    RefileTouched();
    const Changes news = std::exchange(changes, {});
    WakeFor(news);
    ServeLine(news);
    if (changes.any) sweep_.Arm(now + Duration(1));
    active = active || changes.any;
  } while (changes.any || changes.released);
  if (sweeping && context_.policy.reclaim == Policy::Reclaim::kStrict) {
    evictor_.PullBack();
    RefileTouched();
  }

  if (const std::optional<Instant> retry = evictor_.retry_at()) sweep_.Arm(*retry);
  if (active && context_.line.anyone_sleeps()) slow_sweep_.Arm(now + slow_sweep_.period);
  if (active && !context_.line.cohorts().empty() && (context_.roster.knows_ends() || reporter_.has_forecast())) {
    forecast_.Arm(now);
  }
  if (forecast_.Fire(now)) reporter_.Forecast();
  context_.effects.wake = NextWake();
  return std::exchange(context_.effects, {});
}

std::optional<Instant> Decider::NextWake() const {
  const bool worth_a_sweep =
      context_.line.anyone_sleeps() || !context_.holders.empty() || context_.policy.reclaim == Policy::Reclaim::kStrict;
  std::optional<Instant> wake;
  const auto consider = [&](std::optional<Instant> when) {
    if (when) wake = std::min(wake.value_or(*when), *when);
  };
  if (worth_a_sweep) consider(sweep_.due);
  consider(slow_sweep_.due);
  consider(forecast_.due);
  consider(context_.ledger.numa().next_expiry());
  if (!context_.timers.empty()) consider(context_.timers.begin()->first);
  return wake;
}

void Decider::FireTimers() {
  while (!context_.timers.empty() && context_.timers.begin()->first <= context_.now) {
    const auto timer = context_.timers.extract(context_.timers.begin());
    Entrant& gang = *context_.roster.FindGang(timer.value().second);
    gang.timer.reset();
    context_.roster.Touch(gang);
    for (Pod* pod : std::vector(gang.members.begin(), gang.members.end())) {
      if (pod->blocker && pod->blocker->kind == Refusal::Kind::kBindingFailed) context_.roster.Refresh(*pod);
    }
  }
}

void Decider::RefileTouched() {
  for (std::vector<Entrant*> touched; !(touched = context_.roster.TakeTouched()).empty();) {
    for (Entrant* gang : touched) Refile(*gang, false);
  }
}

void Decider::Refile(Entrant& gang, bool changed_outside) {
  const bool gone = gang.members.empty() && !gang.object;
  TendAdmission(context_, gang);
  gang.obstacle = gone ? std::nullopt : Objection(gang, context_.ledger.network());
  const bool objected = gang.obstacle.has_value();
  if (!gang.held.empty() && (objected || !HoldMakesWhole(gang))) context_.roster.DropHold(gang);
  if (objected && gang.live == 0) context_.roster.Unadmit(gang);
  if (gang.holds_stand_ins()) {
    gang.obstacle = {.kind = Refusal::Kind::kIncomplete,
                     .message = "room is held for its gang until all of its pods can start"};
  } else if (!gang.held.empty()) {
    gang.obstacle = {.kind = Refusal::Kind::kEvicting,
                     .message = "room is held for its gang until the pods that have it are gone"};
    context_.RemindAt(gang, context_.now + kHoldCheck);
  } else if (!objected && !gone) {
    gang.obstacle = Incompleteness(gang);
  }
  gang.held.empty() ? void(context_.holders.erase(&gang)) : void(context_.holders.insert(&gang));

  const bool podless = gang.obstacle || gang.waiting.empty();
  bool awaits_admission = !objected && podless && gang.needs_admission() && !gang.ran_its_course;
  if (std::optional<Refusal> bar = awaits_admission ? AdmissionBar(context_, gang) : std::nullopt) {
    gang.obstacle = std::move(bar);
    awaits_admission = false;
  }
  context_.roster.Expect(gang, awaits_admission && gang.outline);
  const bool in_line = awaits_admission || (!gang.obstacle && !gang.waiting.empty());
  if (!in_line && gang.held.empty()) gang.memory.room_freed_for = 0;
  context_.line.File(gang, in_line, CallOf(gang));
  reservation_.Refiled(gang);
  if (in_line && gang.cohort->key->alone != nullptr) context_.line.Wake(*gang.cohort);

  if (gone) {
    if (gang.touched) return;
    if (gang.timer) context_.timers.erase({*gang.timer, gang.key});
    reporter_.Forget(gang);
    return context_.roster.Dismiss(gang);
  }
  ReleaseIfBroken(context_, evictor_, gang);
  if (changed_outside) {
    EnforceRunTime(context_, evictor_, gang);
    // A gang in line keeps its claims until its turn shows that it cannot start.
    if (gang.held.empty() && gang.blocked + (in_line ? 0 : gang.waiting.size()) > 0) {
      ReleaseStaleClaims(context_, gang, in_line ? Stale::kOfBlockedPods : Stale::kOurs);
    }
    if (gang.blocked > 0) RemindOfRestingPods(context_, gang);
  }
  WriteMarks(gang, context_.effects.marks);
  if (gang.object || gang.blocked > 0 || !gang.waiting.empty() || !gang.held.empty() || gang.counted_in != nullptr) {
    context_.unreported.insert(&gang);
  }
}

void Decider::RetryHolds(bool thorough) {
  for (Entrant* gang : context_.holders) {
    if (!gang->holds_stand_ins()) starter_.RetryHold(*gang, thorough);
  }
}

bool Decider::CouldUse(const Cohort& cohort, const Changes& changes) {
  const Refusal& verdict = cohort.sleep->verdict;
  const Entrant& gang = cohort.head();
  if (changes.freed_anywhere || (gang.waiting.size() > 1 && (gang.rank.elastic || verdict.limit))) return true;
  if (verdict.limit) {
    if (HasAnyRoomOf(context_.ledger, gang, verdict.limit->key)) return true;
    // Only devices that are charged under other keys could help it.
    if (!context_.ledger.names().IsDevice(verdict.limit->key)) return false;
  } else if (verdict.kind != Refusal::Kind::kNoRoom) {
    return verdict.kind == Refusal::Kind::kSearchBudget && !changes.freed.empty();
  } else if (verdict.reserved) {
    return true;
  } else if (changes.oldest_freed > cohort.refused_in) {
    // A pod that came and went since the refusal leaves things as they were then.
    return false;
  }
  const bool exclusive = context_.StartTerms().exclusive_accelerators;
  // The claims of a gang that is like no other may be allocated already.
  const bool counts_devices = cohort.key->alone == nullptr;
  const auto helps = [&](const Shape& shape) {
    const Bitset& allowed = Survey(context_.ledger, *shape.key.siting, exclusive).nodes;
    return std::ranges::any_of(changes.freed, [&](NodeId id) {
      const Node* node = context_.ledger.FindNode(id);
      return node != nullptr && node->exists && allowed.Test(node->rank) &&
             HasRoomFor(context_.ledger, *node, shape, counts_devices);
    });
  };
  if (cohort.outlined())
    return std::ranges::any_of(cohort.stand_in_shapes, [&](const auto& shape) { return helps(*shape); });
  return std::ranges::any_of(gang.waiting,
                             [&](const auto& entry) { return helps(*(*entry.second.pods.begin())->shape); });
}

bool Decider::IsStillWorthATry(const Cohort& cohort, const Changes& changes) {
  const std::optional<Cohort::Threshold>& threshold = cohort.sleep->threshold;
  if (!threshold) return CouldUse(cohort, changes);
  return threshold->needed <= RoomOn(context_.ledger, threshold->gauge).value_or(threshold->needed);
}

void Decider::WakeMetered() {
  context_.line.WakeMetered([&](const Cohort::Threshold::Gauge& gauge) { return RoomOn(context_.ledger, gauge); });
}

void Decider::WakeFor(const Changes& changes) {
  reservation_.Changed(changes);
  starter_.BeginPass();
  if (changes.everything) return context_.line.WakeAll();
  if (changes.neighbours) context_.line.WakePersonal();
  if (!changes.released) return;
  evictor_.RoomFreed();
  WakeMetered();
  context_.line.WakeUnmeteredIf([&](const Cohort& cohort) { return CouldUse(cohort, changes); });
}

void Decider::ServeLine(const Changes& changes) {
  while (Cohort* cohort = context_.line.Next()) {
    // Room that is given up in this pass wakes cohorts only in the next, and must not go to a later one meanwhile.
    if (cohort->on_spec && !context_.roster.changes().released && !IsStillWorthATry(*cohort, changes)) {
      cohort->refused_in = context_.moment;
      context_.line.Doze(*cohort);
      continue;
    }
    ++context_.moment;
    starter_.Serve(*cohort);
    RefileTouched();
  }
}

}  // namespace berth::core
