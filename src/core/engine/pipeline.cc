#include "core/engine/pipeline.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/engine/actions/admit.h"
#include "core/engine/actions/upkeep.h"
#include "core/engine/gang/persisted_state.h"
#include "core/engine/gang/readiness.h"
#include "core/placement/eligibility.h"

namespace berth::core {
namespace {

// How often a nomination is checked for victims that are overdue.
constexpr Duration kNominationCheck = std::chrono::seconds(30);

bool HasRoomFor(Ledger& ledger, const Node& node, const Shape& shape, bool counts_devices) {
  if (counts_devices && !ledger.index().WithAccelerators(shape.key.feasible->least_stock).Test(node.rank)) return false;
  return std::ranges::all_of(shape.key.requests, [&](const Amount& ask) {
    return ask.value <= node.Free(ask.key) || !node.Supplies(shape, ask.key);
  });
}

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

// Held units start one by one, so each must leave the gang whole without the others.
bool NominationMakesWhole(const GangInfo& gang) {
  if (gang.nominated.size() == 1) return gang.whole();
  Tally tally = gang.tally;
  for (const Unit& unit : gang.nominated) {
    for (const Pod* pod : unit) tally.Add(pod->position, gang.spec, -1);
  }
  return tally.Met(gang.spec);
}

void RemindOfRestingPods(Context& context, GangInfo& gang) {
  for (const Pod* pod : gang.members) {
    if (pod->blocker && pod->rest_until > context.now) context.RemindAt(gang, pod->rest_until);
  }
}

}  // namespace

void Pipeline::Sweep::Arm(Instant earliest) {
  const Instant when = std::max(earliest, last + period);
  due = std::min(due.value_or(when), when);
}

bool Pipeline::Sweep::Fire(Instant now) {
  // After the clock was set back, a sweep must not wait for it to catch up.
  if (last > now) last = now - period;
  if (!due || *due > now) return false;
  due.reset();
  last = now;
  return true;
}

Effects Pipeline::Decide(Instant now) {
  context_.now = now;
  ++context_.moment;
  FireTimers();
  context_.cache.Settle(now, context_.moment);
  evictor_.BeginRound();
  if (conflict_resolver_.Review()) context_.cache.Settle(now, context_.moment);
  for (GangInfo* gang : context_.cache.TakeTouched()) Refile(*gang, true);

  Changes& changes = context_.cache.changes();
  if (changes.any) sweep_.Arm(now);
  const bool sweeping = sweep_.Fire(now) || changes.everything;
  if (changes.released || sweeping) RetryNominations(sweeping);
  if (slow_sweep_.Fire(now)) context_.line.WakeIf([](const EquivalenceClass&) { return true; });
  if (sweeping) {
    evictor_.BeginSweep();
    WakeMetered();
    // The holder's quota may no longer allow it.
    context_.line.WakeIf([&](const EquivalenceClass& equals) {
      return equals.sleep->verdict.reserved || reservation_.IsHeldBy(equals) || evictor_.MightEvict(equals.head());
    });
  }
  // Serving one gang can help another: a pod that it has affinity for starts, or a promise ends.
  bool active = changes.any;
  do {
    RefileTouched();
    const Changes news = std::exchange(changes, {});
    WakeFor(news);
    ServeQueue(news);
    if (changes.any) sweep_.Arm(now + Duration(1));
    active = active || changes.any;
  } while (changes.any || changes.released);
  if (sweeping && context_.policy.reclaim == Policy::Reclaim::kStrict) {
    evictor_.PullBack();
    RefileTouched();
  }

  if (const std::optional<Instant> retry = evictor_.retry_at()) sweep_.Arm(*retry);
  if (active && context_.line.anyone_sleeps()) slow_sweep_.Arm(now + slow_sweep_.period);
  if (active && !context_.line.classes().empty() && (context_.cache.knows_ends() || reporter_.has_forecast())) {
    forecast_.Arm(now);
  }
  if (forecast_.Fire(now)) reporter_.Forecast();
  context_.effects.wake = NextWake();
  return std::exchange(context_.effects, {});
}

std::optional<Instant> Pipeline::NextWake() const {
  const bool worth_a_sweep = context_.line.anyone_sleeps() || !context_.nominees.empty() ||
                             context_.policy.reclaim == Policy::Reclaim::kStrict;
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

void Pipeline::FireTimers() {
  while (!context_.timers.empty() && context_.timers.begin()->first <= context_.now) {
    const auto timer = context_.timers.extract(context_.timers.begin());
    GangInfo& gang = *context_.cache.FindGang(timer.value().second);
    gang.timer.reset();
    context_.cache.Touch(gang);
    for (Pod* pod : std::vector(gang.members.begin(), gang.members.end())) {
      if (pod->blocker && pod->blocker->kind == Refusal::Kind::kBindingFailed) context_.cache.Refresh(*pod);
    }
  }
}

void Pipeline::RefileTouched() {
  for (std::vector<GangInfo*> touched; !(touched = context_.cache.TakeTouched()).empty();) {
    for (GangInfo* gang : touched) Refile(*gang, false);
  }
}

void Pipeline::Refile(GangInfo& gang, bool changed_outside) {
  const bool gone = gang.members.empty() && !gang.object;
  TendAdmission(context_, gang);
  gang.obstacle = gone ? std::nullopt : Objection(gang, context_.ledger.network());
  const bool objected = gang.obstacle.has_value();
  if (!gang.nominated.empty() && (objected || !NominationMakesWhole(gang))) context_.cache.DropNomination(gang);
  if (objected && gang.live == 0) context_.cache.Unadmit(gang);
  if (gang.nominates_placeholders()) {
    gang.obstacle = {.kind = Refusal::Kind::kIncomplete,
                     .message = "room is held for its gang until all of its pods can start"};
  } else if (!gang.nominated.empty()) {
    gang.obstacle = {.kind = Refusal::Kind::kEvicting,
                     .message = "room is held for its gang until the pods that have it are gone"};
    context_.RemindAt(gang, context_.now + kNominationCheck);
  } else if (!objected && !gone) {
    gang.obstacle = Incompleteness(gang);
  }
  gang.nominated.empty() ? void(context_.nominees.erase(&gang)) : void(context_.nominees.insert(&gang));

  const bool podless = gang.obstacle || gang.waiting.empty();
  bool awaits_admission = !objected && podless && gang.needs_admission() && !gang.ran_its_course;
  if (std::optional<Refusal> bar = awaits_admission ? AdmissionBar(context_, gang) : std::nullopt) {
    gang.obstacle = std::move(bar);
    awaits_admission = false;
  }
  context_.cache.Expect(gang, awaits_admission && gang.pod_sets);
  const bool in_line = awaits_admission || (!gang.obstacle && !gang.waiting.empty());
  if (!in_line && gang.nominated.empty()) gang.persisted.room_freed_for = 0;
  context_.line.File(gang, in_line, CallOf(gang));
  reservation_.Refiled(gang);
  if (in_line && gang.equals->key->alone != nullptr) context_.line.Wake(*gang.equals);

  if (gone) {
    if (gang.touched) return;
    if (gang.timer) context_.timers.erase({*gang.timer, gang.key});
    reporter_.Forget(gang);
    return context_.cache.Dismiss(gang);
  }
  ReleaseIfBroken(context_, evictor_, gang);
  if (changed_outside) {
    EnforceRunTime(context_, evictor_, gang);
    RemoveSpentClaims(context_, gang);
    // A gang in line keeps its claims until its turn shows that it cannot start.
    if (gang.nominated.empty() && gang.blocked + (in_line ? 0 : gang.waiting.size()) > 0) {
      ReleaseStaleClaims(context_, gang, in_line ? Stale::kOfBlockedPods : Stale::kOurs);
    }
    if (gang.blocked > 0) RemindOfRestingPods(context_, gang);
  }
  WritePersisted(gang, context_.effects.annotations);
  if (gang.object || gang.blocked > 0 || !gang.waiting.empty() || !gang.nominated.empty() ||
      gang.counted_in != nullptr) {
    context_.unreported.insert(&gang);
  }
}

void Pipeline::RetryNominations(bool thorough) {
  for (GangInfo* gang : context_.nominees) {
    if (!gang->nominates_placeholders()) allocator_.RetryNomination(*gang, thorough);
  }
}

bool Pipeline::CouldUse(const EquivalenceClass& equals, const Changes& changes) {
  const Refusal& verdict = equals.sleep->verdict;
  const GangInfo& gang = equals.head();
  if (changes.freed_anywhere || (gang.waiting.size() > 1 && (gang.rank.elastic || verdict.limit))) return true;
  if (verdict.limit) {
    if (HasAnyRoomOf(context_.ledger, gang, verdict.limit->key)) return true;
    // Only devices that are charged under other keys could help it.
    if (!context_.ledger.names().IsDevice(verdict.limit->key)) return false;
  } else if (verdict.kind != Refusal::Kind::kNoRoom) {
    return verdict.kind == Refusal::Kind::kSearchBudget && !changes.freed.empty();
  } else if (verdict.reserved) {
    return true;
  } else if (changes.oldest_freed > equals.refused_in) {
    // A pod that came and went since the refusal leaves things as they were then.
    return false;
  }
  const bool exclusive = context_.StartTerms().exclusive_accelerators;
  // The claims of a gang that is like no other may be allocated already.
  const bool counts_devices = equals.key->alone == nullptr;
  const auto helps = [&](const Shape& shape) {
    const Bitset& allowed = Survey(context_.ledger, *shape.key.feasible, exclusive).nodes;
    return std::ranges::any_of(changes.freed, [&](NodeId id) {
      const Node* node = context_.ledger.FindNode(id);
      return node != nullptr && node->exists && allowed.Test(node->rank) &&
             HasRoomFor(context_.ledger, *node, shape, counts_devices);
    });
  };
  if (equals.has_pod_sets())
    return std::ranges::any_of(equals.placeholder_shapes, [&](const auto& shape) { return helps(*shape); });
  return std::ranges::any_of(gang.waiting,
                             [&](const auto& entry) { return helps(*(*entry.second.pods.begin())->shape); });
}

bool Pipeline::IsStillWorthATry(const EquivalenceClass& equals, const Changes& changes) {
  const std::optional<EquivalenceClass::Threshold>& threshold = equals.sleep->threshold;
  if (!threshold) return CouldUse(equals, changes);
  return threshold->needed <= RoomOn(context_.ledger, threshold->gauge).value_or(threshold->needed);
}

void Pipeline::WakeMetered() {
  context_.line.WakeMetered(
      [&](const EquivalenceClass::Threshold::Gauge& gauge) { return RoomOn(context_.ledger, gauge); });
}

void Pipeline::WakeFor(const Changes& changes) {
  reservation_.Changed(changes);
  allocator_.BeginPass();
  if (changes.everything) return context_.line.WakeAll();
  if (changes.neighbours) context_.line.WakePersonal();
  if (!changes.released) return;
  evictor_.RoomFreed();
  WakeMetered();
  context_.line.WakeUnmeteredIf([&](const EquivalenceClass& equals) { return CouldUse(equals, changes); });
}

void Pipeline::ServeQueue(const Changes& changes) {
  while (EquivalenceClass* equals = context_.line.Next()) {
    // Room that is given up in this pass wakes equivalence classes only in the next, and must not go to a later one
    // meanwhile.
    if (equals->on_spec && !context_.cache.changes().released && !IsStillWorthATry(*equals, changes)) {
      equals->refused_in = context_.moment;
      context_.line.Doze(*equals);
      continue;
    }
    ++context_.moment;
    allocator_.Serve(*equals);
    RefileTouched();
  }
}

}  // namespace berth::core
