#include "core/engine/actions/lifecycle.h"

#include <chrono>
#include <utility>
#include <vector>

#include "core/engine/actions/admit.h"
#include "core/engine/actions/awaited.h"
#include "core/engine/actions/upkeep.h"
#include "core/engine/gang/persisted_state.h"
#include "core/engine/gang/readiness.h"

namespace berth::core {
namespace {

// How often a nomination is checked for victims that are overdue.
constexpr Duration kNominationCheck = std::chrono::seconds(30);

// Held units start one by one, so each must leave the gang whole without the others.
bool NominationMakesWhole(const GangInfo& gang) {
  if (gang.nominated.size() == 1) return gang.whole();
  Tally tally = gang.tally;
  for (const Unit& unit : gang.nominated) {
    for (const Pod* pod : unit) tally.Add(pod->position, gang.spec, -1);
  }
  return tally.Met(gang.spec);
}

void RemindOfFailedPods(Context& context, GangInfo& gang) {
  for (const Pod* pod : gang.members) {
    if (pod->blocker && pod->rest_until > context.now) context.RemindAt(gang, pod->rest_until);
    if (pod->pending() && pod->evicts_from > context.now) context.RemindAt(gang, pod->evicts_from);
  }
}

}  // namespace

void Lifecycle::FireTimers() {
  while (!context_.timers.empty() && context_.timers.begin()->first <= context_.now) {
    const auto timer = context_.timers.extract(context_.timers.begin());
    GangInfo& gang = *context_.cache.gangs().Find(timer.value().second);
    gang.timer.reset();
    context_.cache.gangs().Touch(gang);
    for (Pod* pod : std::vector(gang.members.begin(), gang.members.end())) {
      const bool may_evict_again = pod->pending() && pod->evicts_from != Instant() && pod->evicts_from <= context_.now;
      if (may_evict_again) pod->evicts_from = {};
      if (may_evict_again || (pod->blocker && pod->blocker->kind == Refusal::Kind::kBindingFailed))
        context_.cache.pods().Refresh(*pod);
    }
  }
}

// Gives up what the gang may no longer hold, and sets its obstacle.
Phase Lifecycle::Transition(GangInfo& gang) {
  TendAdmission(context_, gang);
  gang.FitMinimumToStage();
  gang.obstacle.reset();
  if (gang.members.empty() && !gang.object) return Phase::kGone;

  gang.obstacle = Objection(gang, context_.ledger.network());
  if (!gang.nominated.empty() && (gang.obstacle || !NominationMakesWhole(gang)))
    context_.cache.gangs().DropNomination(gang);
  if (gang.obstacle) {
    if (gang.live == 0) context_.cache.gangs().Unadmit(gang);
    return Phase::kBlocked;
  }
  if (gang.nominates_placeholders()) {
    gang.obstacle = {.kind = Refusal::Kind::kIncomplete,
                     .message = "Starting soon: nodes are kept for the job until all of its pods can start"};
    return Phase::kAdmitted;
  }
  if (!gang.nominated.empty()) {
    gang.obstacle = {.kind = Refusal::Kind::kEvicting, .message = DescribeAwaited(context_, gang)};
    return Phase::kNominated;
  }

  gang.obstacle = Incompleteness(gang);
  if (!gang.obstacle && !gang.waiting.empty()) return Phase::kQueued;
  if (gang.summary.ran_its_course) return Phase::kFinished;
  if (gang.needs_admission()) {
    std::optional<Refusal> bar = AdmissionBar(context_, gang);
    if (!bar) return Phase::kAwaitingAdmission;
    gang.obstacle = std::move(bar);
    return Phase::kBlocked;
  }
  if (gang.admitted && gang.live == 0) return Phase::kAdmitted;
  return gang.obstacle ? Phase::kBlocked : Phase::kRunning;
}

void Lifecycle::Count(GangInfo& gang) {
  context_.cache.keeps().Review(gang);
  fairness_.Meter(gang);
}

void Lifecycle::Advance(GangInfo& gang, bool changed_outside) {
  gang.phase = Transition(gang);
  Count(gang);
  const bool queued = IsQueued(gang.phase);
  gang.nominated.empty() ? void(context_.nominees.erase(&gang)) : void(context_.nominees.insert(&gang));
  if (!gang.holds_without_pods()) {
    context_.holders.erase(&gang);
  } else if (context_.holders.insert(&gang).second) {
    context_.cache.changes().NoteEvictable(gang);
  }
  context_.cache.pod_sets().Expect(gang, gang.phase == Phase::kAwaitingAdmission && gang.pod_sets);
  if (!queued) evictor_.warnings().WithdrawFor(gang);
  if (!queued && gang.nominated.empty()) gang.persisted.room_freed_for = 0;
  if (gang.phase == Phase::kNominated) context_.RemindAt(gang, context_.now + kNominationCheck);

  context_.scheduling_queue.File(gang, CallOf(gang));
  reservations_.holders().Refiled(gang);
  // Whatever has changed about it may be what its refusal rested on.
  if (queued && gang.filing.equals->key->alone != nullptr) context_.scheduling_queue.Wake(*gang.filing.equals);
  if (gang.phase != Phase::kGone) Tend(gang, changed_outside);
}

void Lifecycle::Tend(GangInfo& gang, bool changed_outside) {
  const bool queued = IsQueued(gang.phase);
  const size_t blocked = gang.summary.blocked;
  ReleaseIfBroken(context_, evictor_, gang);
  if (changed_outside) {
    EnforceRunTime(context_, evictor_, gang);
    RemoveSpentClaims(context_, gang);
    // A queued gang keeps its claims until its turn shows that it cannot start.
    if (gang.nominated.empty() && blocked + (queued ? 0 : gang.waiting.size()) > 0) {
      ReleaseStaleClaims(context_, gang, queued ? Stale::kOfBlockedPods : Stale::kOurs);
    }
    if (blocked > 0 || !gang.MayEvict()) RemindOfFailedPods(context_, gang);
  }
  WritePersisted(gang, context_.effects.annotations);
  if (gang.object || blocked > 0 || !gang.waiting.empty() || !gang.nominated.empty() ||
      gang.reported.counted_in != nullptr) {
    context_.unreported.insert(&gang);
  }
}

}  // namespace berth::core
