#include "core/engine/actions/evict.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <tuple>
#include <utility>

#include "core/engine/actions/holds.h"
#include "core/engine/gang/earliest.h"
#include "core/engine/gang/persisted_state.h"
#include "core/engine/gang/readiness.h"
#include "core/eviction/eviction_rules.h"
#include "core/eviction/protection.h"
#include "core/placement/eligibility.h"
#include "core/placement/selection.h"
#include "model/workload/annotations.h"

namespace berth::core {
namespace {

constexpr Duration kRateWindow = std::chrono::minutes(1);
constexpr Duration kPauseAfterFailure = std::chrono::seconds(1);
constexpr Duration kRestAfterRefusal = std::chrono::seconds(30);

// A share by weight is seldom whole, and reads better as 5.33 than as 5333333333n.
std::string Rounded(Quantity share) {
  constexpr int64_t kLargeFrom = 1'000'000;
  if (share >= Quantity::Units(kLargeFrom)) return Quantity::Units(share.Value()).ToString();
  return fmt::format("{:g}", std::floor(static_cast<double>(share.MilliValue()) / 10) / 100);
}

// Whether its next pods surely take its queue past a stated amount, so that no plan to reclaim is worth drafting.
bool AsksBeyondDeserved(Ledger& ledger, const GangInfo& gang) {
  if (gang.waiting.size() != 1 || gang.queue->stated.empty()) return false;
  Pod* pod = *gang.waiting.begin()->second.pods.begin();
  // Such pods may share their claims.
  if (pod->solo) return false;
  const int64_t count = std::max(1, gang.spec.min_member - gang.tally.total());
  return std::ranges::any_of(AskOf(ledger, {pod}, true), [&](const Amount& each) {
    return workload::FindAmount(gang.queue->stated, each.key) != nullptr &&
           !WithinDeserved(*gang.queue, each.key, each.value.Times(count));
  });
}

bool IsHurried(const Pod& pod) { return pod.evicted && pod.evicted->cuts_grace; }

}  // namespace

void Evictor::CountLingering() {
  const StringMap<Pod*>& leavers = context_.cache.standings().slow_leavers();
  QueueTree& tree = context_.ledger.queues();
  if (leavers.empty() && tree.root().lingering.Entries().empty()) return;
  for (const Queue& queue : tree.queues()) {
    if (!queue.lingering.Entries().empty()) tree.Named(queue.name).lingering = {};
  }
  for (const auto& [key, pod] : leavers) {
    if (IsHurried(*pod)) continue;
    for (Queue* queue = pod->gang->queue; queue != nullptr; queue = queue->parent)
      queue->lingering.Add(pod->shape->key.nominal);
  }
}

void Evictor::BeginRound() {
  CountLingering();
  planner_.emplace(context_.ledger, context_.budgets, context_.StartTerms(), context_.now);
  retry_at_.reset();
  lent_.clear();
  holds_borrow_.reset();
  if (context_.cache.changes().demand) cycles_.DemandChanged();
  while (!recent_.empty() && recent_.front().first + kRateWindow <= context_.now) recent_.pop_front();
}

void Evictor::Expire() {
  if (const std::optional<Instant> lapse = cycles_.Expire(context_.now)) RetryAt(*lapse);
}

std::optional<Instant> Evictor::retry_at() const { return Earliest(planner_->retry_at(), retry_at_); }

Policy::Eviction Evictor::mode() const {
  const std::string_view text = workload::Setting(context_.ledger.queues().root().object.meta, workload::kEvictionMode);
  if (text.empty() || text == "enabled") return context_.policy.eviction;
  // A misspelt pause must not leave eviction on.
  return std::max(context_.policy.eviction,
                  text == "reportOnly" ? Policy::Eviction::kReportOnly : Policy::Eviction::kPaused);
}

std::optional<int64_t> Evictor::Allowance() const {
  const std::optional<int64_t>& cap = context_.policy.max_evicted_devices_per_minute;
  if (!cap) return std::nullopt;
  int64_t left = Quantity::Units(std::min<int64_t>(*cap, INT32_MAX)).MilliValue();
  for (const auto& [when, accelerators] : recent_) left -= accelerators;
  return std::max<int64_t>(left, 0);
}

std::string Evictor::Hindrance(int64_t accelerators) {
  if (mode() == Policy::Eviction::kPaused) return "eviction is paused";
  if (mode() == Policy::Eviction::kReportOnly) return "eviction is set to report only";
  if (context_.now < resume_at_) {
    RetryAt(resume_at_);
    return "the last eviction failed";
  }
  if (accelerators <= Allowance().value_or(accelerators)) return {};
  const int64_t cap = context_.policy.max_evicted_devices_per_minute.value_or(0);
  if (Quantity::Millis(accelerators) > Quantity::Units(cap)) {
    return fmt::format("that alone is more than the cap of {} evicted devices a minute", cap);
  }
  if (!recent_.empty()) RetryAt(recent_.front().first + kRateWindow);
  return fmt::format("that must wait for the cap of {} evicted devices a minute", cap);
}

void Evictor::ReportOnly(size_t& last_reported, EvictionPlan plan) {
  if (mode() != Policy::Eviction::kReportOnly) return;
  size_t victims = 1;
  for (const Eviction& eviction : plan.evictions) {
    victims += std::hash<std::string>()(eviction.pod.key() + eviction.pod.uid);
  }
  if (std::exchange(last_reported, victims) == victims) return;
  plan.report_only = true;
  context_.effects.evictions.push_back(std::move(plan));
}

void Evictor::Record(Pod& pod, const std::shared_ptr<const workload::GangKey>& for_gang) {
  pod.evicted = std::make_unique<Pod::Eviction>(context_.now, for_gang);
  cycles_.Evicted(GangInfo::Of(*pod.gang), context_.now);
  context_.budgets.NoteEviction(pod.object);
  if (recent_.empty() || recent_.back().first != context_.now) recent_.emplace_back(context_.now, 0);
  recent_.back().second += pod.accelerators();
  context_.cache.changes().victims = context_.cache.changes().any = true;
  context_.cache.gangs().Touch(GangInfo::Of(*pod.gang));
}

void Evictor::Failed(Pod& pod, bool refused, Instant now) {
  if (!pod.evicted) return;
  const std::unique_ptr<Pod::Eviction> eviction = std::move(pod.evicted);
  const auto spent = std::ranges::find(recent_, eviction->at, &std::pair<Instant, int64_t>::first);
  if (spent != recent_.end() && pod.shape) spent->second -= pod.accelerators();
  context_.budgets.ForgetEviction(pod.object);
  if (refused) {
    pod.rest_until = now + kRestAfterRefusal;
    ++pod.refused_evictions;
    pod.eviction_refused_at = now;
  }
  resume_at_ = now + kPauseAfterFailure;
  if (GangInfo* gang = eviction->for_gang ? context_.cache.gangs().Find(*eviction->for_gang) : nullptr) {
    context_.cache.gangs().DropNomination(*gang);
  }
  context_.cache.pods().Refresh(pod);
}

Planner::Request Evictor::RequestOf(const GangInfo& gang) {
  const Policy& policy = context_.policy;
  Planner::Request request{.claimant = gang.persisted.room_freed_for > 0};
  if (gang.queue->suspect || !gang.MayEvict()) return request;
  request.preempt = policy.preemption && context_.scheduling_queue.RunsBelow(*gang.queue, gang.priority);
  request.reclaim = policy.reclaim != Policy::Reclaim::kOff;
  return request;
}

bool Evictor::MightEvict(const GangInfo& gang) {
  const Planner::Request request = RequestOf(gang);
  if (request.preempt || !request.reclaim) return request.preempt;
  const auto [lent, added] = lent_.try_emplace(gang.queue->id);
  if (added) lent->second = planner_->AnyoneBorrows(*gang.queue);
  if (!lent->second && !holds_borrow_) holds_borrow_ = AnyHoldBorrows(context_);
  return (lent->second || holds_borrow_ == true) && !AsksBeyondDeserved(context_.ledger, gang);
}

std::string Evictor::CauseOf(const Victim& victim, const GangInfo* for_gang) const {
  const Gang& gang = *victim.pod->gang;
  if (!victim.borrowed.valid()) {
    return fmt::format("{} needs the room, and has priority {} against this pod's {} in queue \"{}\"",
                       for_gang->title(), for_gang->priority, gang.priority, gang.queue->name);
  }
  const std::string claimant =
      for_gang != nullptr ? fmt::format("{} of queue \"{}\" needs the room", for_gang->title(), for_gang->queue->name)
                          : "reclaim is strict and a sibling queue has work";
  return fmt::format("{}, and queue \"{}\" was above the {} {} that it deserves", claimant, gang.queue->name,
                     Rounded(gang.queue->deserved[victim.borrowed]), context_.ledger.names().Name(victim.borrowed));
}

std::optional<Duration> Evictor::CutGrace(const Pod& pod) const {
  const std::optional<Duration>& most = context_.policy.max_reclaim_delay;
  return most && !pod.adopted && pod.object.spec.grace_period > *most ? most : std::nullopt;
}

bool Evictor::MustBeForced(const Victim& victim) const {
  const Pod& pod = *victim.pod;
  if (pod.refused_evictions >= kRefusalsThatProtect && pod.warning && pod.warning->due <= context_.now) return true;
  return victim.protection > Protection::kSlowToStop && !context_.budgets.Covering(pod.object).empty();
}

Keys Evictor::EntitlementOf(const GangInfo& gang) {
  const Queue& queue = *gang.queue;
  if (!context_.policy.max_reclaim_delay || (queue.stated.empty() && queue.spec().guarantee.empty())) return {};
  Keys keys;
  for (const auto& [key, value] : AskOf(context_.ledger, NextPods(gang), false)) {
    if (queue.usage.used[key] + warnings_.AwaitedBeside(gang, key) + value <= StatedShare(queue, key))
      keys.push_back(key);
  }
  return keys;
}

EvictionPlan Evictor::Describe(const RoomPlan& plan, const GangInfo* for_gang, const Keys& entitled) const {
  EvictionPlan described;
  described.evictions.reserve(plan.victims.size());
  std::map<std::tuple<QueueId, int32_t, ResourceId>, std::string> causes;
  for (const Victim& victim : plan.victims) {
    std::string& cause = causes[{victim.pod->gang->queue->id, victim.pod->gang->priority, victim.borrowed}];
    if (cause.empty()) cause = CauseOf(victim, for_gang);
    described.evictions.push_back(
        {.pod = victim.pod->object.meta.ref(),
         .reason = victim.borrowed.valid() ? "Reclaimed" : "Preempted",
         .message = cause,
         .grace = victim.borrowed.valid() && !entitled.empty() ? CutGrace(*victim.pod) : std::nullopt,
         .forced = MustBeForced(victim)});
  }
  return described;
}

bool Evictor::RevokeHolds(const std::vector<GangInfo*>& holders, const std::function<bool()>& succeeds) {
  const std::vector<GangInfo*> in_the_way = HoldsInTheWay(context_.ledger, holders, succeeds);
  for (GangInfo* holder : in_the_way) RevokeHold(context_, *holder);
  if (!in_the_way.empty()) planner_->Forget();
  return !in_the_way.empty();
}

// Holds go before pods, since no work is lost with them.
Evictor::Outcome Evictor::MakeRoomFor(GangInfo& gang, const ReservedRoom* reserved, const std::function<bool()>& fits) {
  if (cycles_.Bars(gang)) {
    return {.note = "it has twice lost room that it won by eviction, and evicts no more until demand changes"};
  }
  Planner::Request request = RequestOf(gang);
  request.allowance = Allowance();
  request.reserved = reserved;
  if (request.reclaim) {
    context_.ledger.queues().SettleShares();
    request.entitled = EntitlementOf(gang);
  }
  const std::vector<GangInfo*> holders = mode() == Policy::Eviction::kOn
                                             ? HoldsAgainst(context_, gang, request.reclaim, request.preempt)
                                             : std::vector<GangInfo*>();
  if (RevokeHolds(holders, fits)) return {.kind = Outcome::Kind::kHoldsRevoked};
  Outcome outcome = Evict(gang, request);
  const auto could_evict = [&] {
    planner_->Forget();
    const bool planned = planner_->MakeRoom(gang, request).has_value();
    planner_->Forget();
    return planned;
  };
  const bool no_plan = outcome.kind == Outcome::Kind::kNothing && outcome.note.empty();
  if (no_plan && RevokeHolds(holders, could_evict)) outcome.kind = Outcome::Kind::kHoldsRevoked;
  return outcome;
}

Evictor::Outcome Evictor::Evict(GangInfo& gang, const Planner::Request& request) {
  Trial trial(context_.ledger);
  std::optional<RoomPlan> plan = planner_->MakeRoom(gang, request);
  if (!plan) return {};
  EvictionPlan evictions = Describe(*plan, &gang, request.entitled);
  const size_t count = plan->victims.size();
  const std::string would = fmt::format("evicting {} pod{} would make room", count, count == 1 ? "" : "s");
  const bool warns = mode() == Policy::Eviction::kOn && std::ranges::any_of(plan->victims, [](const Victim& each) {
                       return each.protection > Protection::kSlowToStop;
                     });
  const Outcome::Kind kind = warns ? Outcome::Kind::kWarned : Outcome::Kind::kNothing;
  if (const Instant due = warns ? warnings_.WarnFor(gang, *plan, evictions) : Instant(); due > context_.now) {
    planner_->Forget();
    context_.RemindAt(gang, due);

    return {.kind = kind,
            .note = fmt::format("{}; protected borrowers among them have been warned, and go at {}", would,
                                FormatTime(due))};
  }
  if (const std::string hindrance = count == 0 ? "" : Hindrance(plan->accelerators); !hindrance.empty()) {
    planner_->Forget();
    ReportOnly(gang.claimant.reported_victims, std::move(evictions));
    return {.kind = kind, .note = fmt::format("{}, but {}", would, hindrance)};
  }
  trial.Keep();
  Nominate(gang, *std::move(plan), std::move(evictions));

  return {.kind = Outcome::Kind::kNominated};
}

void Evictor::Nominate(GangInfo& gang, RoomPlan plan, EvictionPlan evictions) {
  const auto claimant = std::make_shared<const workload::GangKey>(gang.key);
  for (size_t i = 0; i < plan.victims.size(); ++i) {
    Record(*plan.victims[i].pod, claimant);
    plan.victims[i].pod->evicted->cuts_grace = evictions.evictions[i].grace.has_value();
  }
  warnings_.WithdrawFor(gang);
  gang.nominated = std::move(plan.units);
  gang.persisted.room_freed_for = 0;
  for (const Unit& unit : gang.nominated) {
    for (Pod* pod : unit) {
      context_.cache.pods().Delist(*pod);
      pod->won_eviction = pod->won_eviction || !plan.victims.empty();
    }
    gang.persisted.room_freed_for += static_cast<int32_t>(unit.size());
  }
  if (evictions.evictions.empty()) return;
  cycles_.Won(gang, context_.now);
  evictions.annotation = AnnotateRoomFreed(gang);
  context_.effects.evictions.push_back(std::move(evictions));
}

void Evictor::HurryLeavers(const GangInfo& gang) {
  if (context_.cache.standings().slow_leavers().empty() || mode() != Policy::Eviction::kOn || !RequestOf(gang).reclaim)
    return;
  context_.ledger.queues().SettleShares();
  const Keys entitled = EntitlementOf(gang);
  const Unit next = NextPods(gang);

  const auto borrowed = [&](const Pod& pod) {
    const Queue& queue = *pod.gang->queue;
    return &queue != gang.queue && queue.spec().reclaimable && !queue.suspect &&
           std::ranges::any_of(entitled, [&](ResourceId key) {
             return Holds(pod, key) && queue.usage.used[key] + queue.lingering[key] > queue.deserved[key];
           });
  };
  const auto of_use = [&](const Node& node) {
    return node.exists && std::ranges::any_of(next, [&](const Pod* pod) {
             return Survey(context_.ledger, *pod->shape->key.feasible, context_.StartTerms().exclusive_accelerators)
                 .nodes.Test(node.rank);
           });
  };
  EvictionPlan plan;

  for (const auto& [key, pod] : context_.cache.standings().slow_leavers()) {
    if (IsHurried(*pod) || pod->rest_until > context_.now || !borrowed(*pod) || !of_use(*pod->assignment->node))
      continue;
    pod->evicted =
        std::make_unique<Pod::Eviction>(context_.now, std::make_shared<const workload::GangKey>(gang.key), true);
    for (Queue* queue = pod->gang->queue; queue != nullptr; queue = queue->parent)
      queue->lingering.Subtract(pod->shape->key.nominal);
    plan.evictions.push_back({.pod = pod->object.meta.ref(),
                              .reason = "Reclaimed",
                              .message = fmt::format("{} of queue \"{}\" needs what this terminating pod has borrowed",
                                                     gang.title(), gang.queue->name),
                              .grace = context_.policy.max_reclaim_delay,
                              .forced = true});
  }
  if (!plan.evictions.empty()) context_.effects.evictions.push_back(std::move(plan));
}

void Evictor::PullBack() {
  Ledger& ledger = context_.ledger;
  for (const Queue& queue : ledger.queues().queues()) {
    for (size_t i = 0; i < ledger.names().size(); ++i) {
      const ResourceId key(i);
      if (WithinDeserved(queue, key, Quantity()) || !ledger.queues().HeldToDeserved(queue, key)) continue;
      Trial trial(ledger);
      const std::optional<RoomPlan> plan = planner_->PullBack(queue, key, Allowance());
      const auto spared = [&](const Victim& victim) { return cycles_.Spares(*victim.pod); };
      if (!plan || std::ranges::any_of(plan->victims, spared)) continue;
      EvictionPlan evictions =
          Describe(*plan, nullptr, workload::FindAmount(queue.stated, key) != nullptr ? Keys{key} : Keys());
      if (!Hindrance(plan->accelerators).empty()) {
        ReportOnly(reported_pull_backs_[{queue.id, key}], std::move(evictions));
        continue;
      }
      trial.Keep();
      for (const Victim& victim : plan->victims) {
        cycles_.PulledBack(*victim.pod, context_.now);
        Record(*victim.pod, nullptr);
      }
      if (!WithinDeserved(queue, key, Quantity())) RetryAt(context_.now + kRateWindow);
      context_.effects.evictions.push_back(std::move(evictions));
    }
  }
}

bool Evictor::Expel(GangInfo& gang, const Unit& pods, const Eviction& how) {
  EvictionPlan plan;
  int64_t accelerators = 0;
  for (const Pod* pod : pods) {
    Eviction& eviction = plan.evictions.emplace_back(how);
    eviction.pod = pod->object.meta.ref();
    if (how.grace) eviction.grace = CutGrace(*pod);
    eviction.forced = how.forced && (pod->refused_evictions > 0 || !context_.budgets.Covering(pod->object).empty());
    accelerators += pod->accelerators();
  }
  if (!Hindrance(accelerators).empty()) {
    ReportOnly(gang.claimant.reported_victims, std::move(plan));
    return false;
  }
  context_.cache.gangs().Unadmit(gang);
  for (Pod* pod : pods) {
    context_.ledger.ChangeState(*pod, State::kTerminating);
    Record(*pod, nullptr);
  }
  context_.effects.evictions.push_back(std::move(plan));
  return true;
}

}  // namespace berth::core
