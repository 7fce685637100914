#include "core/engine/actions/reserve.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/engine/cache/dry_run.h"
#include "core/engine/gang/readiness.h"
#include "core/eviction/eviction_rules.h"
#include "core/placement/gang_placer.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

// Greater outranks.
std::tuple<bool, int32_t, int32_t> Precedence(const GangInfo& gang) {
  return {gang.filing.rank.call != Rank::Call::kOrdinary, gang.queue->spec().priority, gang.priority};
}

}  // namespace

// Its quota allows its minimum, and the empty cluster would hold it as far as is known.
bool Reservation::LacksOnlyRoom(const EquivalenceClass& equals) const {
  if (!equals.sleep || equals.key->needed == 0) return false;
  const Refusal& verdict = equals.sleep->verdict;
  if (verdict.kind != Refusal::Kind::kNoRoom && verdict.kind != Refusal::Kind::kSearchBudget) return false;
  if (!verdict.limit) return !equals.key->podless;
  return verdict.needed <=
         context_.ledger.queues().Reach(*equals.head().queue, verdict.limit->key).value_or(verdict.needed);
}

bool Reservation::Matured(const GangInfo& gang) const {
  return gang.created + context_.policy.reserve_after <= context_.now;
}

bool Reservation::Displaces(const GangInfo& challenger, const GangInfo& incumbent) const {
  if (Precedence(challenger) != Precedence(incumbent)) return Precedence(challenger) > Precedence(incumbent);
  return !Matured(incumbent) && challenger.created < incumbent.created;
}

void Reservation::Drop() {
  holder_ = nullptr;
  contested_ = true;
  found_in_ = 0;
  prospect_.reset();
  if (!std::exchange(enforced_, false)) return;
  context_.scheduling_queue.Wake(WakeEvent::kReservation, [](const EquivalenceClass&) { return true; });
  // The gang whose turn it is, is not asleep yet.
  moved_ = context_.cache.changes().any = true;
}

void Reservation::CheckHolder() {
  if (holder_ == nullptr || !enforced_) return;
  const Asker asker{.queue = holder_->queue, .pinned = holder_->summary.pinned > 0};
  for (size_t i = 0; i < context_.ledger.names().size(); ++i) {
    if (context_.ledger.queues().Room(asker, ResourceId(i)))
      return context_.scheduling_queue.Wake(*holder_->filing.equals);
  }
}

void Reservation::Refused(const EquivalenceClass& equals) {
  if (IsHeldBy(equals)) {
    if (!LacksOnlyRoom(equals)) Drop();
  } else if (LacksOnlyRoom(equals) && (holder_ == nullptr || Displaces(equals.head(), *holder_))) {
    contested_ = true;
  }
}

void Reservation::Refiled(const GangInfo& gang) {
  if (&gang == holder_) moved_ = moved_ || (enforced_ && outdated_);
  if (&gang == holder_ && (gang.filing.equals == nullptr || gang.filing.rank.elastic)) return Drop();
  if (&gang == holder_ && !gang.filing.equals->sleep) found_in_ = 0;
  if (&gang != holder_ && gang.filing.equals != nullptr && LacksOnlyRoom(*gang.filing.equals)) {
    contested_ = contested_ || holder_ == nullptr || Displaces(gang, *holder_);
  }
}

void Reservation::Changed(const Changes& changes) {
  // A pod that came and went since the prospect was found leaves things as they were then.
  if (changes.oldest_freed <= found_in_) {
    outdated_ = true;
    moved_ = moved_ || enforced_;
  }
  if (changes.cluster) found_in_ = 0;
}

void Reservation::Started(const Unit& pods) {
  moved_ = moved_ || enforced_;
  // Other room may now be free sooner.
  const auto in_the_way = [&](const Pod* pod) { return prospect_->room.nodes.contains(pod->assignment->node->id); };
  if (prospect_ && std::ranges::any_of(pods, in_the_way)) outdated_ = true;
}

void Reservation::Choose() {
  GangInfo* best = nullptr;
  for (const auto& [key, equals] : context_.scheduling_queue.classes()) {
    if (!LacksOnlyRoom(equals) || equals.prospectless_in == context_.ledger.epoch()) continue;
    GangInfo& gang = equals.head();
    const auto claim = [&](const GangInfo& each) { return std::pair(Precedence(each), Matured(each)); };
    if (best == nullptr || claim(gang) > claim(*best) ||
        (claim(gang) == claim(*best) && context_.scheduling_queue.Precedes(gang, *best))) {
      best = &gang;
    }
  }
  if (best != nullptr && best != holder_ && (holder_ == nullptr || Displaces(*best, *holder_))) {
    Drop();
    holder_ = best;
  }
  contested_ = false;
}

bool Reservation::Concerns(const GangInfo& gang) {
  if (contested_) Choose();
  if (holder_ == nullptr || holder_ == &gang || Precedence(gang) > Precedence(*holder_)) return false;
  if (Precedence(gang) < Precedence(*holder_)) return true;
  // In such a queue the holder could not start before it anyway.
  if (gang.queue == holder_->queue && gang.queue->spec().fifo && context_.scheduling_queue.Precedes(gang, *holder_))
    return false;
  // The first of the holder's own equivalence class is as good as the holder.
  return Matured(*holder_) && gang.filing.equals != holder_->filing.equals;
}

Amounts Reservation::AskWithAdmission(const GangInfo& gang, const Unit& pods) const {
  Totals ask;
  ask.Add(AskOf(context_.ledger, pods, false));
  if (gang.needs_admission()) {
    for (const auto& [key, least] : gang.min_resources) ask.at(key) = std::max(ask[key], least);
  }
  return ask.Entries();
}

bool Reservation::OwedRoom(const GangInfo& gang, const Unit& pods) const {
  if (gang.queue == holder_->queue) return false;
  context_.ledger.queues().SettleShares();
  const Amounts ask = AskWithAdmission(gang, pods);
  const auto stated = [&](const Amount& each) { return workload::FindAmount(gang.queue->stated, each.key) != nullptr; };
  const bool any_stated = std::ranges::any_of(ask, stated);
  return std::ranges::all_of(ask, [&](const Amount& each) {
    return (any_stated && !stated(each)) || WithinDeserved(*gang.queue, each.key, each.value);
  });
}

const GangInfo* Reservation::OwedTheShareOf(const GangInfo& gang) {
  const Queue& queue = *gang.queue;
  const GangInfo& first = **std::ranges::find_if(context_.scheduling_queue.Of(queue), [&](const GangInfo* each) {
    return each == &gang || (!each->filing.rank.elastic && !each->filing.equals->stands_aside());
  });
  if (&first == &gang || !Matured(first) || !LacksOnlyRoom(*first.filing.equals) || !first.MayEvict()) return nullptr;
  const Amounts owed = AskWithAdmission(first, NextPods(first));
  const Amounts ask = AskWithAdmission(gang, NextPods(gang));
  bool excludes = false;
  for (const auto& [key, deserved] : queue.stated) {
    const Quantity needed = workload::AmountOf(owed, key);
    if (needed > deserved) return nullptr;
    const Quantity more = workload::AmountOf(ask, key);
    excludes = excludes || (needed.positive() && more.positive() && queue.usage.used[key] + needed + more > deserved);
  }
  return excludes ? &first : nullptr;
}

bool Reservation::CouldBeEvicted(const GangInfo& gang, const Unit& pods) const {
  const Policy& policy = context_.policy;
  const auto shielded = [&](const Pod* pod) {
    return pod->shape->key.pinned || pod->shape->key.has_cooldown || !context_.budgets.Covering(pod->object).empty();
  };
  // Under a cap, the evictions that it would take may never be allowed.
  if (evictor_.mode() != Policy::Eviction::kOn || policy.max_evicted_devices_per_minute || gang.obstacle ||
      holder_->queue->suspect || std::ranges::any_of(pods, shielded) || !holder_->MayEvict()) {
    return false;
  }
  if (gang.queue == holder_->queue) return policy.preemption && gang.priority < holder_->priority;
  if (policy.reclaim == Policy::Reclaim::kOff) return false;
  const Amounts wanted = holder_->filing.equals->has_pod_sets() ? holder_->min_resources
                                                                : AskOf(context_.ledger, NextPods(*holder_), false);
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

bool Reservation::EndsInTime(const GangInfo& gang, std::optional<Instant> start) const {
  return start && std::ranges::all_of(gang.waiting, [&](const auto& entry) {
           const std::optional<Duration>& limit = (*entry.second.pods.begin())->shape->key.run_limit;
           return limit && context_.now + *limit <= *start;
         });
}

bool Reservation::Spares(const GangInfo& gang, const Unit& pods) const {
  return OwedRoom(gang, pods) || CouldBeEvicted(gang, pods);
}

std::optional<Refusal> Reservation::Withholds(GangInfo& gang) {
  if (!Concerns(gang) || !holder_->filing.equals->sleep || !holder_->filing.equals->sleep->verdict.limit)
    return std::nullopt;
  const ResourceId key = holder_->filing.equals->sleep->verdict.limit->key;
  const Unit pods = NextPods(gang);
  if (workload::AmountOf(AskWithAdmission(gang, pods), key) <= workload::AmountOf(gang.promised, key) ||
      Spares(gang, pods)) {
    return std::nullopt;
  }
  // With its pods at hand, the holder's start may be known.
  if (!holder_->filing.equals->key->podless && !gang.waiting.empty() && RoomAgainst(gang) == nullptr)
    return std::nullopt;
  Enforce();
  return Refusal{.message = fmt::format("the {} that is free is reserved for {}", context_.ledger.names().Name(key),
                                        holder_->name()),
                 .reserved = true};
}

// Whether its minimum can start without touching the reserved room.
bool Reservation::FitsBeside(GangInfo& gang) {
  if (gang.whole()) return false;
  Terms terms = context_.StartTerms();
  terms.reserved = &prospect_->room;
  terms.explain = false;
  const Trial trial(context_.ledger);
  return PlaceMinimum(context_.ledger, gang, terms).has_value();
}

// The search costs by the cluster's size, and so does the rate of the changes that call for it.
bool Reservation::ShouldLookAgain() {
  constexpr size_t kNodesPerPause = 250;
  constexpr Duration kPause = std::chrono::milliseconds(50);
  if (found_in_ == 0 || !outdated_) return found_in_ == 0;
  const Duration pause = kPause * static_cast<int64_t>(context_.ledger.nodes().size() / kNodesPerPause);
  const Instant due = found_at_ + std::max(pause, BackoffFor(search_steps_));
  if (context_.now >= due || context_.now < found_at_) return true;
  context_.RemindAt(*holder_, due);
  return false;
}

const ReservedRoom* Reservation::RoomAgainst(GangInfo& gang) {
  if (!Concerns(gang) || holder_->filing.equals->key->podless) return nullptr;
  if (ShouldLookAgain()) {
    const int64_t steps = context_.ledger.steps();
    std::optional<DryRun> dry_run;
    if (holder_->filing.equals->has_pod_sets()) dry_run.emplace(context_.cache, *holder_);
    prospect_ = FindProspect(context_.ledger, *holder_, context_.StartTerms(), context_.now,
                             context_.cache.pods().knows_ends());
    found_in_ = context_.moment;
    found_at_ = context_.now;
    search_steps_ = context_.ledger.steps() - steps;
    outdated_ = false;
  }
  if (!prospect_) {
    holder_->filing.equals->prospectless_in = context_.ledger.epoch();
    Drop();
    return RoomAgainst(gang);
  }
  if (EndsInTime(gang, prospect_->start)) return nullptr;
  // The tightest fit is often a node that is being drained, and taking it would set the holder back for nothing.
  if (Spares(gang, NextPods(gang))) return FitsBeside(gang) ? &prospect_->room : nullptr;
  Enforce();
  return &prospect_->room;
}

}  // namespace berth::core
