#include "core/engine/actions/evict.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <tuple>
#include <utility>

#include "core/engine/actions/holds.h"
#include "core/engine/actions/move.h"
#include "core/engine/gang/earliest.h"
#include "core/engine/gang/persisted_state.h"
#include "core/engine/gang/readiness.h"
#include "core/eviction/displacement.h"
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
  grounds_.emplace(context_, *planner_);
  if (context_.cache.changes().demand) cycles_.DemandChanged();
  while (!recent_.empty() && recent_.front().first + kRateWindow <= context_.now) recent_.pop_front();
}

void Evictor::Expire() {
  if (const std::optional<Instant> lapse = cycles_.Expire(context_.now)) RetryAt(*lapse);
}

std::optional<Instant> Evictor::retry_at() const {
  return Earliest(Earliest(planner_->retry_at(), grounds_->retry_at()), retry_at_);
}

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

void Evictor::Record(Pod& pod, const std::shared_ptr<const workload::GangKey>& for_gang, Ground ground) {
  pod.evicted = std::make_unique<Pod::Eviction>(context_.now, for_gang, ground);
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

void Evictor::Issue(const RoomPlan& plan, EvictionPlan evictions, const GangInfo* for_gang) {
  const auto claimant = for_gang != nullptr ? std::make_shared<const workload::GangKey>(for_gang->key) : nullptr;
  Unit pods;
  for (const Victim& victim : plan.victims) {
    Record(*victim.pod, claimant, victim.ground);
    victim.pod->evicted->cuts_grace = for_gang != nullptr && evictions.evictions[pods.size()].grace.has_value();
    pods.push_back(victim.pod);
  }
  notices_.Issue(std::move(evictions), pods);
}

std::optional<Duration> Evictor::CutGrace(const Pod& pod) const {
  const std::optional<Duration>& most = context_.policy.max_reclaim_delay;
  return most && !pod.adopted && pod.object.spec.grace_period > *most ? most : std::nullopt;
}

bool Evictor::MustBeForced(const Victim& victim) const {
  const Pod& pod = *victim.pod;
  if (victim.ground == Ground::kOverstay)
    return pod.refused_evictions > 0 || !context_.budgets.Covering(pod.object).empty();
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
  std::map<std::tuple<QueueId, int32_t, ResourceId, Ground>, std::string> causes;
  for (const Victim& victim : plan.victims) {
    std::string& cause =
        causes[{victim.pod->gang->queue->id, victim.pod->gang->priority, victim.borrowed, victim.ground}];
    if (cause.empty()) cause = CauseOf(victim, for_gang, context_.ledger.names());
    const bool hurried = victim.ground == Ground::kOverstay || (victim.ground == Ground::kReclaim && !entitled.empty());
    described.evictions.push_back({.pod = victim.pod->object.meta.ref(),
                                   .reason = std::string(ReasonOf(victim.ground)),
                                   .message = cause,
                                   .grace = hurried ? CutGrace(*victim.pod) : std::nullopt,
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
Evictor::Outcome Evictor::MakeRoomFor(GangInfo& gang, const Need& need) {
  if (const std::optional<Instant> until = cycles_.BarredUntil(gang)) {
    return {.note = fmt::format("not evicting again before {}, or before other jobs come or go: this job was itself "
                                "evicted twice right after it evicted others",
                                FormatTime(*until))};
  }
  Planner::Request request{.grounds = grounds_->For(gang),
                           .claimant = gang.persisted.room_freed_for > 0,
                           .most_gpus = need.most_gpus,
                           .allowance = Allowance(),
                           .reserved = need.terms.reserved,
                           .booked = need.terms.booked};
  Grounds& grounds = request.grounds;
  if (!need.may_reclaim) {
    grounds.reclaim = false;
    grounds.rebalance_after.reset();
  }
  if (grounds.reclaim) {
    context_.ledger.queues().SettleShares();
    grounds.entitled = EntitlementOf(gang);
  }
  const std::vector<GangInfo*> holders = mode() == Policy::Eviction::kOn
                                             ? HoldsAgainst(context_, gang, grounds.reclaim, grounds.preempt)
                                             : std::vector<GangInfo*>();
  if (RevokeHolds(holders, need.fits)) return {.kind = Outcome::Kind::kHoldsRevoked};
  Outcome outcome;
  const auto no_plan = [&] { return outcome.kind == Outcome::Kind::kNothing && outcome.note.empty(); };
  if (grounds_->MayOust(gang)) {
    const Displacement overstay{.pods = context_.cache.standings().Overstayers(), .ground = Ground::kOverstay};
    outcome = Evict(gang, {}, [&] {
      return Displace(context_.ledger, context_.budgets, gang, need.terms, context_.now, overstay);
    });
    if (!no_plan()) planner_->Forget();
  }
  if (no_plan()) outcome = Evict(gang, grounds.entitled, [&] { return planner_->MakeRoom(gang, request); });
  const auto could_evict = [&] {
    planner_->Forget();
    const bool planned = planner_->MakeRoom(gang, request).has_value();
    planner_->Forget();
    return planned;
  };
  if (no_plan() && RevokeHolds(holders, could_evict)) outcome.kind = Outcome::Kind::kHoldsRevoked;
  if (no_plan() && need.lacks_nodes && grounds_->MayMove(gang)) outcome = Move(gang, need.terms);
  return outcome;
}

Evictor::Outcome Evictor::Move(GangInfo& gang, const Terms& terms) {
  Mover mover(context_, false);
  Outcome outcome = Evict(gang, {}, [&] { return mover.Plan(gang, terms); });
  if (outcome.kind != Outcome::Kind::kNominated) return outcome;
  mover.KeepNewPlaces();
  planner_->Forget();
  return outcome;
}

Evictor::Outcome Evictor::Evict(GangInfo& gang, const Keys& entitled,
                                const std::function<std::optional<RoomPlan>()>& plan_for) {
  Trial trial(context_.ledger);
  std::optional<RoomPlan> plan = plan_for();
  if (!plan) return {};
  EvictionPlan evictions = Describe(*plan, &gang, entitled);
  const size_t count = plan->victims.size();
  const std::string would = fmt::format("evicting {} pod{} would let the job start", count, count == 1 ? "" : "s");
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
  gang.nominated = std::move(plan.units);
  gang.persisted.room_freed_for = 0;
  for (const Unit& unit : gang.nominated) {
    for (Pod* pod : unit) {
      context_.cache.pods().Delist(*pod);
      pod->won_eviction = pod->won_eviction || !plan.victims.empty();
    }
    gang.persisted.room_freed_for += static_cast<int32_t>(unit.size());
  }
  if (!evictions.evictions.empty()) {
    evictions.annotation = AnnotateRoomFreed(gang);
    Issue(plan, std::move(evictions), &gang);
    cycles_.Won(gang, context_.now);
  }
  warnings_.WithdrawFor(gang);
}

void Evictor::HurryLeavers(const GangInfo& gang) {
  if (context_.cache.standings().slow_leavers().empty() || mode() != Policy::Eviction::kOn ||
      context_.policy.reclaim == Policy::Reclaim::kOff || gang.queue->suspect || !gang.MayEvict()) {
    return;
  }
  context_.ledger.queues().SettleShares();
  Keys entitled;
  Unit next;
  if (gang.nominated.empty()) {
    entitled = EntitlementOf(gang);
    next = NextPods(gang);
  } else {
    // What it waits for may turn out to be slow only after the plan was made. Its pods are charged already.
    for (const Unit& unit : gang.nominated) next.insert(next.end(), unit.begin(), unit.end());
    for (const auto& [key, value] : next.front()->shape->key.nominal) {
      if (gang.queue->usage.used[key] <= StatedShare(*gang.queue, key)) entitled.push_back(key);
    }
  }

  const auto borrowed = [&](const Pod& pod) {
    const Queue& queue = *pod.gang->queue;
    // A claim that running pods use too is charged already.
    const bool shares = std::ranges::any_of(pod.claims, [](const Claim* claim) { return claim->live_users > 0; });
    const auto above_deserved = [&](ResourceId key) {
      const bool charged = shares && !workload::AmountOf(pod.shape->key.requests, key).positive();
      const Quantity running = queue.usage.used[key] - queue.usage.nominated[key];
      return Holds(pod, key) && running + (charged ? Quantity() : queue.lingering[key]) > queue.deserved[key];
    };
    return &queue != gang.queue && queue.spec().reclaimable && !queue.suspect &&
           std::ranges::any_of(entitled, above_deserved);
  };
  const auto of_use = [&](const Node& node) {
    return node.exists && std::ranges::any_of(next, [&](const Pod* pod) {
             if (pod->assignment) return pod->assignment->node == &node;
             return Survey(context_.ledger, *pod->shape->key.feasible, context_.StartTerms().exclusive_accelerators)
                 .nodes.Test(node.rank);
           });
  };
  for (const auto& [key, pod] : context_.cache.standings().slow_leavers()) {
    if (!borrowed(*pod) || !of_use(*pod->assignment->node)) continue;
    Hurry(*pod, &gang, "Reclaimed",
          fmt::format("job {} of queue \"{}\" needs what this terminating pod has borrowed", gang.title(),
                      gang.queue->name));
  }
}

void Evictor::Hurry(Pod& pod, const GangInfo* for_gang, std::string_view reason, std::string message) {
  if (IsHurried(pod) || pod.rest_until > context_.now || mode() != Policy::Eviction::kOn) return;
  pod.evicted = std::make_unique<Pod::Eviction>(
      context_.now, for_gang != nullptr ? std::make_shared<const workload::GangKey>(for_gang->key) : nullptr);
  pod.evicted->cuts_grace = true;
  for (Queue* queue = pod.gang->queue; queue != nullptr; queue = queue->parent) {
    queue->lingering.Subtract(pod.shape->key.nominal);
  }
  context_.effects.evictions.push_back({.evictions = {{.pod = pod.object.meta.ref(),
                                                       .reason = std::string(reason),
                                                       .message = std::move(message),
                                                       .grace = context_.policy.max_reclaim_delay,
                                                       .forced = true}}});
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
      for (const Victim& victim : plan->victims) cycles_.PulledBack(*victim.pod, context_.now);
      if (!WithinDeserved(queue, key, Quantity())) RetryAt(context_.now + kRateWindow);
      Issue(*plan, std::move(evictions), nullptr);
    }
  }
}

bool Evictor::Expel(GangInfo& gang, const Unit& pods, const Eviction& how) {
  // One more refusal would void the warning after which a claimant may force it out.
  const auto claimed = [](const Pod* pod) {
    return pod->refused_evictions > 0 && pod->warning && pod->warning->for_gang;
  };
  if (!how.forced && std::ranges::any_of(pods, claimed)) return false;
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
    Record(*pod, nullptr, Ground::kOwnCause);
  }
  notices_.Issue(std::move(plan), pods);
  return true;
}

}  // namespace berth::core
