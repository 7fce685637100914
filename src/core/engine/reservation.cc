#include "core/engine/reservation.h"

#include <algorithm>
#include <tuple>

#include "core/engine/standing.h"
#include "core/eviction/eviction_rules.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

// Greater outranks.
std::tuple<bool, int32_t, int32_t> Precedence(const Entrant& gang) {
  return {gang.rank.call != Rank::Call::kOrdinary, gang.queue->spec().priority, gang.priority};
}

// Its quota allows its minimum and the empty cluster would hold it.
bool LacksOnlyRoom(const Cohort& cohort) {
  return cohort.sleep && cohort.key->needed > 0 && cohort.sleep->verdict.kind == Refusal::Kind::kNoRoom &&
         !cohort.sleep->verdict.limit && !cohort.head().waiting.empty();
}

}  // namespace

bool Reservation::Matured(const Entrant& gang) const {
  return gang.created + context_.policy.reserve_after <= context_.now;
}

bool Reservation::Displaces(const Entrant& challenger, const Entrant& incumbent) const {
  if (Precedence(challenger) != Precedence(incumbent)) return Precedence(challenger) > Precedence(incumbent);
  return !Matured(incumbent) && challenger.created < incumbent.created;
}

void Reservation::Drop() {
  holder_ = nullptr;
  contested_ = true;
  found_in_ = 0;
  if (prospect_) context_.line.WakeUnmeteredIf([](const Cohort& cohort) { return cohort.sleep->verdict.reserved; });
  prospect_.reset();
}

void Reservation::Refused(const Cohort& cohort) {
  if (holder_ != nullptr && holder_->cohort == &cohort) {
    if (!LacksOnlyRoom(cohort)) Drop();
  } else if (LacksOnlyRoom(cohort) && (holder_ == nullptr || Displaces(cohort.head(), *holder_))) {
    contested_ = true;
  }
}

void Reservation::Refiled(const Entrant& gang) {
  if (&gang == holder_ && (gang.cohort == nullptr || gang.rank.elastic)) return Drop();
  if (&gang == holder_ && !gang.cohort->sleep) found_in_ = 0;
  if (&gang != holder_ && gang.cohort != nullptr && LacksOnlyRoom(*gang.cohort)) {
    contested_ = contested_ || holder_ == nullptr || Displaces(gang, *holder_);
  }
}

void Reservation::Changed(const Changes& changes) {
  // A pod that came and went since the prospect was found leaves things as they were then.
  if (changes.everything || changes.oldest_freed <= found_in_) found_in_ = 0;
}

void Reservation::Started(const Unit& pods) {
  // Other room may now be free sooner.
  const auto in_the_way = [&](const Pod* pod) { return prospect_->room.nodes.contains(pod->seat->node->id); };
  if (prospect_ && std::ranges::any_of(pods, in_the_way)) found_in_ = 0;
}

void Reservation::Choose() {
  Entrant* best = nullptr;
  for (const auto& [key, cohort] : context_.line.cohorts()) {
    if (!LacksOnlyRoom(cohort) || cohort.prospectless_in == context_.ledger.epoch()) continue;
    Entrant& gang = cohort.head();
    const auto claim = [&](const Entrant& each) { return std::pair(Precedence(each), Matured(each)); };
    if (best == nullptr || claim(gang) > claim(*best) ||
        (claim(gang) == claim(*best) && context_.line.Precedes(gang, *best))) {
      best = &gang;
    }
  }
  if (best != nullptr && best != holder_ && (holder_ == nullptr || Displaces(*best, *holder_))) {
    Drop();
    holder_ = best;
  }
  contested_ = false;
}

bool Reservation::Concerns(const Entrant& gang) {
  if (contested_) Choose();
  if (holder_ == nullptr || holder_ == &gang || Precedence(gang) > Precedence(*holder_)) return false;
  if (Precedence(gang) < Precedence(*holder_)) return true;
  // The first of the holder's own cohort is as good as the holder.
  return Matured(*holder_) && gang.cohort != holder_->cohort;
}

bool Reservation::OwedRoom(const Entrant& gang, const Unit& pods) const {
  if (gang.queue == holder_->queue) return false;
  context_.ledger.queues().SettleShares();
  const Amounts ask = AskOf(context_.ledger, pods, false);
  const auto stated = [&](const Amount& each) { return workload::FindAmount(gang.queue->stated, each.key) != nullptr; };
  const bool any_stated = std::ranges::any_of(ask, stated);
  return std::ranges::all_of(ask, [&](const Amount& each) {
    return (any_stated && !stated(each)) || WithinDeserved(*gang.queue, each.key, each.value);
  });
}

bool Reservation::CouldBeEvicted(const Entrant& gang, const Unit& pods) const {
  const Policy& policy = context_.policy;
  const auto never_preempts = [](const auto& entry) { return (*entry.second.pods.begin())->shape->key.never_preempts; };
  const auto shielded = [&](const Pod* pod) {
    return pod->shape->key.pinned || pod->shape->key.has_cooldown || !context_.budgets.Covering(pod->object).empty();
  };
  if (evictor_.mode() != Policy::Eviction::kOn || holder_->queue->suspect || std::ranges::any_of(pods, shielded) ||
      std::ranges::any_of(holder_->waiting, never_preempts)) {
    return false;
  }
  if (gang.queue == holder_->queue) return policy.preemption && gang.priority < holder_->priority;
  if (policy.reclaim == Policy::Reclaim::kOff) return false;
  const Amounts wanted = AskOf(context_.ledger, NextPods(context_.ledger, *holder_), false);
  if (!std::ranges::all_of(wanted,
                           [&](const Amount& each) { return WithinDeserved(*holder_->queue, each.key, each.value); })) {
    return false;
  }
  const Queue& ancestor = CommonAncestor(*gang.queue, *holder_->queue);
  return std::ranges::any_of(AskOf(context_.ledger, pods, false), [&](const Amount& each) {
    bool borrows = workload::AmountOf(wanted, each.key).positive();
    for (const Queue* queue = gang.queue; queue != &ancestor; queue = queue->parent) {
      borrows = borrows && queue->spec().reclaimable && !queue->suspect &&
                !WithinDeserved(*queue, each.key, each.value) &&
                queue->usage.used[each.key] >= queue->guarantee[each.key];
    }
    return borrows;
  });
}

bool Reservation::EndsInTime(const Entrant& gang) const {
  const std::optional<Instant>& start = prospect_->start;
  return start && std::ranges::all_of(gang.waiting, [&](const auto& entry) {
           const std::optional<Duration>& limit = (*entry.second.pods.begin())->shape->key.run_limit;
           return limit && context_.now + *limit <= *start;
         });
}

const ReservedRoom* Reservation::RoomAgainst(const Entrant& gang) {
  if (!Concerns(gang)) return nullptr;
  const Unit pods = NextPods(context_.ledger, gang);
  if (OwedRoom(gang, pods) || CouldBeEvicted(gang, pods)) return nullptr;
  if (found_in_ == 0) {
    prospect_ = FindProspect(context_.ledger, *holder_, context_.StartTerms(), context_.now);
    found_in_ = context_.moment;
  }
  if (!prospect_) {
    holder_->cohort->prospectless_in = context_.ledger.epoch();
    Drop();
    return RoomAgainst(gang);
  }
  return !EndsInTime(gang) ? &prospect_->room : nullptr;
}

}  // namespace berth::core
