#include "core/engine/actions/allocate.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <utility>

#include "core/engine/actions/admit.h"
#include "core/engine/actions/upkeep.h"
#include "core/engine/actions/verdict.h"
#include "core/engine/gang/readiness.h"
#include "core/eviction/eviction_rules.h"
#include "core/placement/eligibility.h"
#include "core/placement/gang_placer.h"
#include "core/placement/pod_placer.h"
#include "core/placement/scope.h"
#include "core/placement/selection.h"
#include "model/workload/sharing.h"

namespace berth::core {
namespace {

constexpr int64_t kStepsPerTurn = 100;

bool RoomWouldHelp(const EquivalenceClass::Sleep& sleep) {
  using enum Refusal::Kind;
  const Refusal::Kind kind = sleep.verdict.kind;
  return !sleep.hopeless && (kind == kNoRoom || kind == kQuota || kind == kSearchBudget);
}

bool AnythingLeaves(Ledger& ledger, const Node& node, Instant now) {
  return ledger.numa().Lags(node) ||
         std::ranges::any_of(node.pods, [&](const Pod* pod) { return IsLeaving(*pod, now); }) ||
         std::ranges::any_of(node.claims, [&](const Claim* claim) { return IsLeaving(*claim, now); });
}

Binding BindingOf(const Pod& pod) {
  Binding binding{
      .pod = pod.object.meta.ref(), .node = pod.assignment->node->name(), .volumes = pod.assignment->volumes};
  for (const Claim* claim : pod.claims) {
    if (!claim->allocation) continue;
    const Allocation& allocation = *claim->allocation;
    binding.claims.push_back(
        {.claim = claim->object ? claim->object->meta.ref()
                                : api::Ref{.ns = pod.object.meta.ns, .name = workload::ExtendedClaimName(pod.object)},
         .allocation = allocation.result,
         .fresh = allocation.unwritten,
         .create = allocation.to_create});
  }
  return binding;
}

}  // namespace

bool Allocator::Competes(const EquivalenceClass& ahead, const EquivalenceClass& equals) {
  if (ahead.sleep && ahead.sleep->verdict.limit) {
    return workload::AmountOf(equals.ask.amounts, ahead.sleep->verdict.limit->key).positive();
  }
  return (equals.ask.gpus > 0 || ahead.ask.gpus == 0) &&
         context_.ReachOf(ahead).nodes.NextShared(context_.ReachOf(equals).nodes, 0) != Bitset::kEnd;
}

std::optional<Refusal> Allocator::BehindTheHead(const GangInfo& gang) {
  if (!gang.queue->spec().fifo) return std::nullopt;
  const EquivalenceClass* passed = nullptr;
  for (const GangInfo* ahead : context_.scheduling_queue.Of(*gang.queue)) {
    if (ahead == &gang) break;
    context_.ledger.Spend(1);
    if (std::exchange(passed, ahead->filing.equals) == ahead->filing.equals) continue;
    if (ahead->filing.rank.elastic || passed->stands_aside() || !Competes(*passed, *gang.filing.equals)) continue;
    return Refusal{.kind = Refusal::Kind::kBehind,
                   .message = fmt::format("queue \"{}\" is first in, first out, and a job ahead of this one waits",
                                          gang.queue->name)};
  }
  return std::nullopt;
}

// Within a trial.
std::optional<Refusal> Allocator::Admit(GangInfo& gang) {
  context_.ledger.SetAdmitted(gang, true);
  for (const auto& [key, least] : gang.min_resources) {
    if (const std::optional<Limit> limit = context_.ledger.queues().Excess({.queue = gang.queue}, key, true)) {
      Refusal refusal = OverLimit(*limit, least, context_.ledger.names());
      // What is worked out from a job's pods is not what its user wrote.
      refusal.message =
          fmt::format("the job{} cannot be admitted: {}", gang.pod_sets ? "" : "'s minResources", refusal.message);
      return refusal;
    }
  }
  return std::nullopt;
}

Result<Unit, Refusal> Allocator::PlaceElastic(GangInfo& gang, const Terms& terms) {
  Errand& errand = gang.errand;
  const bool alike = gang.waiting.size() == 1 && gang.spec.sub_groups.empty();
  if (alike || errand.pass != context_.scheduling_queue.pass()) {
    errand = {.pass = alike ? 0 : context_.scheduling_queue.pass(),
              .units = WaitingUnits(gang, UnitOrder::kByName, alike ? 1 : INT64_MAX)};
    std::ranges::reverse(errand.units);
  }
  // A unit that is placed stays on the list, since the trial may be undone.
  for (; !errand.units.empty(); errand.units.pop_back()) {
    const Unit& unit = errand.units.back();
    if (unit.front()->assignment || std::cmp_less(unit.size(), gang.tally.Missing(unit.front()->position, gang.spec))) {
      continue;
    }
    if (!alike && gang.waiting.at(BatchKeyOf(*unit.front())).refused_in == context_.scheduling_queue.pass()) continue;
    Terms fenced = terms;
    Result<void, Refusal> placed = AssumeElastic(PlainPlacer(context_.ledger, fenced), unit);
    if (placed) return unit;
    Refusal& refusal = placed.error();
    if (refusal.kind == Refusal::Kind::kNoRoom && !refusal.limit) {
      refusal.message = fmt::format("no node fits ({})", refusal.message);
    }
    for (const Pod* pod : unit) {
      Batch& batch = gang.waiting.at(BatchKeyOf(*pod));
      batch.refusal = refusal;
      batch.refused_in = alike ? 0 : context_.scheduling_queue.pass();
    }
    Refusal& first = errand.first_refusal ? *errand.first_refusal : errand.first_refusal.emplace(refusal);
    first.personal = first.personal || refusal.personal;
    first.reserved = first.reserved || refusal.reserved;
  }
  return std::unexpected(errand.first_refusal.value_or(
      Refusal{.kind = Refusal::Kind::kIncomplete, .message = std::string(kSubgroupIncomplete)}));
}

// Within a trial.
Result<Unit, Refusal> Allocator::Place(GangInfo& gang, const Terms& terms) {
  if (gang.in_dry_run()) {
    // The nodes say more about why it does not fit than the cluster's totals do.
    Result<Unit, Refusal> placed = PlaceMinimum(context_.ledger, gang, terms);
    if (std::optional<Refusal> refusal = placed ? Admit(gang) : std::nullopt)
      return std::unexpected(*std::move(refusal));
    return placed;
  }
  if (gang.needs_admission()) {
    if (std::optional<Refusal> refusal = Admit(gang)) return std::unexpected(*std::move(refusal));
  }
  return gang.whole() ? PlaceElastic(gang, terms) : PlaceMinimum(context_.ledger, gang, terms);
}

void Allocator::MarkBackfilled(const Unit& pods) {
  for (Pod* pod : pods) {
    const Instant until =
        std::chrono::ceil<std::chrono::seconds>(context_.now + pod->shape->key.run_limit.value_or(Duration()));
    context_.cache.standings().NoteBackfilled(*pod, until);
    context_.effects.annotations.push_back({.on = {.ref = pod->object.meta.ref()},
                                            .key = std::string(workload::kBackfilledUntil),
                                            .value = FormatTime(until)});
  }
}

void Allocator::Commit(GangInfo& gang, const Unit& pods) {
  evictor_.warnings().WithdrawFor(gang);
  reservations_.Started(pods);
  if (gang.in_dry_run()) return gang.nominated.push_back(pods);
  if (std::exchange(gang.backoff.on_estimate, false)) MarkBackfilled(pods);
  Start start{.queue = gang.queue->name};
  start.bindings.reserve(pods.size());
  for (Pod* pod : pods) {
    start.bindings.push_back(BindingOf(*pod));
    context_.cache.pods().MarkBinding(*pod, context_.moment);
  }
  for (const Pod* pod : pods) {
    for (Claim* claim : pod->claims) {
      if (claim->allocation) claim->allocation->unwritten = false;
    }
  }
  context_.effects.starts.push_back(std::move(start));
  gang.persisted.room_freed_for = std::max(0, gang.persisted.room_freed_for - static_cast<int32_t>(pods.size()));
  gang.reported.estimated_start.reset();
  context_.cache.gangs().Touch(gang);
}

void Allocator::Refuse(EquivalenceClass& equals, EquivalenceClass::Sleep sleep) {
  GangInfo& gang = equals.head();
  // Pods of its shape with other labels may fare better, so it is tried again with those that are like it in that too.
  if (sleep.verdict.personal && !equals.has_pod_sets() && context_.cache.pods().Profile(gang)) {
    gang.errand = {};
    return;
  }
  if (sleep.verdict.personal) sleep.neighbours = NeighbourState(context_.ledger, gang);
  sleep.may_evict = !gang.never_preempts && RoomWouldHelp(sleep);
  if (!std::exchange(warned_, false)) evictor_.warnings().WithdrawFor(gang);
  // An autoscaler may yet add the nodes that it lacks.
  const bool may_grow = context_.policy.cluster_autoscaler && sleep.verdict.kind == Refusal::Kind::kNeverFits;
  if (sleep.hopeless && !may_grow && gang.admitted && gang.live == 0) {
    for (GangInfo* each : equals.gangs) context_.cache.gangs().Unadmit(*each);
  }
  if (std::exchange(gang.persisted.room_freed_for, 0) > 0) context_.cache.gangs().Touch(gang);
  if (equals.key->alone != nullptr) {
    ReleaseStaleClaims(context_, gang, sleep.verdict.personal ? Stale::kAll : Stale::kOurs);
  }
  equals.refused_in = context_.moment;
  equals.backoff_until = context_.now + BackoffFor(context_.ledger.steps() - turn_began_);
  context_.scheduling_queue.PutToSleep(equals, std::move(sleep));
  reservations_.holders().Refused(equals);
}

// A Job's controller makes no pods until its group is admitted. So a group that may take room from others is admitted
// without it, or eviction would never see its pods.
void Allocator::AdmitWithoutPods(EquivalenceClass& equals) {
  GangInfo& gang = equals.head();
  const Queue& queue = *gang.queue;
  Ledger& ledger = context_.ledger;
  const bool possible = std::ranges::all_of(gang.min_resources, [&](const Amount& least) {
    return !CeilingBelow(queue, least) && least.value <= ledger.queues().Capacity(least.key).value_or(least.value);
  });
  const bool may_evict =
      possible && evictor_.MightEvict(gang) && std::ranges::all_of(gang.min_resources, [&](const Amount& least) {
        const Quantity promised = queue.usage.promised[least.key];
        const bool preempts = context_.policy.preemption && context_.scheduling_queue.RunsBelow(queue, gang.priority) &&
                              !promised.positive();
        return preempts || WithinDeserved(queue, least.key, promised + least.value);
      });
  std::optional<Refusal> withheld = reservations_.Against(gang).withheld;
  std::optional<Refusal> refusal;
  {
    Trial trial(ledger);
    refusal = Admit(gang);
    if (!withheld && (!refusal || may_evict)) {
      trial.Keep();
      return context_.cache.gangs().Touch(gang);
    }
  }
  Refuse(equals, SleepUnder(gang, std::move(refusal ? *refusal : *withheld)));
}

// Each selector is bounded, but a gang may have thousands. What has been surveyed is kept for its next turn.
bool Allocator::SurveyInTime(const GangInfo& gang) {
  constexpr int64_t kMostSteps = 400'000;
  return std::ranges::all_of(gang.waiting, [&](const auto& entry) {
    if (context_.ledger.steps() - turn_began_ > kMostSteps) return false;
    FeasibleNodes& feasible = *(*entry.second.pods.begin())->shape->key.feasible;
    Survey(context_.ledger, feasible, context_.StartTerms().exclusive_accelerators);
    return true;
  });
}

void Allocator::Serve(EquivalenceClass& equals) {
  // What a start may cost for each pod before it counts as waste.
  constexpr int64_t kFairSteps = 2000;
  GangInfo& gang = equals.head();
  const int32_t live = gang.live;
  turn_began_ = context_.ledger.steps();
  if (std::exchange(gang.backoff.first_call, false)) context_.cache.gangs().Touch(gang);
  if (std::optional<Refusal> behind = BehindTheHead(gang)) {
    Refuse(equals, {.verdict = *std::move(behind)});
  } else if (std::optional<EquivalenceClass::Sleep> limited = fairness_.OverUserLimit(equals)) {
    Refuse(equals, *std::move(limited));
  } else if (gang.pod_sets && (equals.key->podless || equals.has_pod_sets())) {
    AdmitPodSets(equals);
  } else if (equals.key->podless) {
    AdmitWithoutPods(equals);
  } else if (Attempt attempt = gang.waiting.size() == 1 || SurveyInTime(gang) ? TryToStart(equals) : Attempt();
             attempt.sleep) {
    Refuse(equals, *std::move(attempt.sleep));
  }
  context_.ledger.Spend(kStepsPerTurn);
  const int64_t wasted = context_.ledger.steps() - turn_began_ - (kFairSteps * (gang.live - live));
  if (wasted > 0) context_.scheduling_queue.Charge(gang, wasted);
}

Allocator::Attempt Allocator::TryToStart(EquivalenceClass& equals) {
  GangInfo& gang = equals.head();
  Terms terms = context_.StartTerms(gang, equals.ask);
  if (gang.in_dry_run()) terms.state = State::kNominated;
  const int64_t most_gpus = fairness_.MostGpus(gang);
  Result<Unit, Refusal> placed;
  const auto attempt = [&](const ReservedRoom* reserved, bool keep) {
    terms.reserved = reserved;
    Trial trial(context_.ledger);
    placed = Place(gang, terms);
    // Of unlike pods, others may have been placed than were counted on.
    if (placed && gang.gpus > most_gpus) {
      placed = std::unexpected(Refusal{.kind = Refusal::Kind::kUserLimit,
                                       .message = "the job's user would have more GPUs than the queue allows"});
    }
    if (placed && keep) trial.Keep();
    return placed.has_value();
  };
  // Finding what the holders reserve is dear, so it is not done for a gang that does not fit anyway.
  const Reservations::Bar kept = reservations_.Kept(gang);
  const bool concerned = kept.withheld || reservations_.Concerns(gang);
  const bool fits = attempt(kept.room.get(), !concerned);
  if (fits && concerned) {
    Reservations::Passage passage =
        reservations_.Pass(gang, [&](const ReservedRoom* reserved) { return attempt(reserved, true); });
    if (passage.withheld) return {.sleep = {{.verdict = *std::move(passage.withheld)}}};
    gang.backoff.on_estimate = passage.on_estimate;
  }
  if (placed) {
    for (Pod* pod : *placed) context_.cache.pods().Delist(*pod);
    Commit(gang, *placed);
    return {.placed = true};
  }

  Attempt result{.sleep = Diagnose(context_, gang, std::move(placed.error()))};
  // Nobody is evicted for a gang that only waits for a reservation's holder to go first.
  if (!fits && RoomWouldHelp(*result.sleep)) TryToEvict(equals, terms, result);
  if (result.sleep) CheckEmptyCluster(context_, equals, *result.sleep);
  return result;
}

void Allocator::TryToEvict(EquivalenceClass& equals, Terms terms, Attempt& attempt) {
  GangInfo& gang = equals.head();
  Refusal& verdict = attempt.sleep->verdict;
  const bool claimant = gang.persisted.room_freed_for > 0;
  const bool preempts = evictor_.grounds().For(gang).in_own_queue() || evictor_.grounds().MayOust(gang);
  // A plan is made for the pods at hand, and would start them although the rest of minResources cannot be had.
  const bool inadmissible = gang.needs_admission() && IsOverOwnCeiling(gang, verdict) && !preempts;
  evictor_.HurryLeavers(gang);
  if (!claimant && (inadmissible || !evictor_.MightEvict(gang))) return;
  const bool outranks = context_.policy.preemption && context_.scheduling_queue.RunsBelow(*gang.queue, gang.priority);
  const std::string owed = outranks || claimant ? "" : reservations_.OwedTheShareOf(gang);
  if (!owed.empty()) {
    verdict.message += "; what the queue may reclaim is reserved for job " + owed;
    attempt.sleep->plan_kept_out = true;
    if (!preempts && !evictor_.grounds().MayMove(gang)) return;
  }
  const Reservations::Bar bar = reservations_.Against(gang);
  terms.reserved = bar.room.get();
  terms.explain = false;
  // Its own queue's pods give back as much of a ceiling as it takes.
  const bool withheld = bar.withheld && !claimant && !outranks;
  attempt.sleep->plan_kept_out = !owed.empty() || bar.room || withheld || terms.booked != nullptr;
  if (withheld && !preempts) return;
  const auto fits = [&] {
    const Trial trial(context_.ledger);
    if (!gang.whole()) return Place(gang, terms).has_value();
    const Unit next = NextPods(gang);
    return !next.empty() && AssumeElastic(PlainPlacer(context_.ledger, terms), next).has_value();
  };
  const Evictor::Outcome outcome =
      evictor_.MakeRoomFor(gang, {.terms = terms,
                                  .most_gpus = fairness_.MostGpus(gang),
                                  .lacks_nodes = verdict.kind == Refusal::Kind::kNoRoom && !verdict.limit && !withheld,
                                  .may_reclaim = owed.empty() && !withheld,
                                  .fits = fits});
  if (!outcome.note.empty()) verdict.message += "; " + outcome.note;
  using enum Evictor::Outcome::Kind;
  // Once it has warned pods of its own, no verdict on it holds for its equals.
  if (outcome.kind == kWarned && equals.key->alone != nullptr) warned_ = true;
  if (outcome.kind == kNothing || warned_) return;
  attempt = {.placed = outcome.kind == kNominated};
  if (outcome.kind == kHoldsRevoked) {
    gang.errand = {};
    for (auto& [key, batch] : gang.waiting) batch.refused_in = 0;
  }
  context_.cache.gangs().Touch(gang);
}

// Each pod goes back to the node that was held for it if it can, since that arrangement is known to work.
Result<void, Refusal> Allocator::StartNominated(const Unit& unit) {
  Ledger& ledger = context_.ledger;
  Terms terms = context_.StartTerms(*unit.front()->gang, {.limit = unit.front()->shape->key.run_limit});
  terms.explain = false;
  const Reservations::Room kept = reservations_.KeptFromAll(*unit.front()->gang);
  Trial trial(ledger);
  std::map<const Pod*, Node*> nominated_on;
  for (Pod* pod : unit) {
    nominated_on[pod] = pod->assignment->node;
    Withdraw(ledger, *pod);
  }
  Result<void, Refusal> placed = AssumeUnit(ledger, unit, [&](Pod& pod) -> Result<void, Refusal> {
    if (Result<> ready = ledger.volumes().Ready(pod.object); !ready) {
      return std::unexpected(Refusal{.kind = Refusal::Kind::kVolume});
    }
    PodPlacer placer(ledger, pod, terms);
    if (Node& node = *nominated_on[&pod]; node.exists && placer.feasible().nodes.Test(node.rank) && !placer.Veto()) {
      if (Result<Slot, Obstacle> slot = placer.Fit(node)) {
        placer.Take(*std::move(slot));
        return {};
      }
    }
    Terms elsewhere = terms;
    elsewhere.reserved = kept.get();
    return PlacePod(ledger, pod, elsewhere);
  });
  if (placed && !StayTogether(ledger, unit, terms.exclusive_accelerators)) return std::unexpected(Refusal());
  if (placed) trial.Keep();
  return placed;
}

void Allocator::RetryNomination(GangInfo& gang, bool thorough) {
  Ledger& ledger = context_.ledger;
  const Instant now = context_.now;
  bool in_vain = false;
  std::erase_if(gang.nominated, [&](const Unit& unit) {
    const bool taken = std::ranges::any_of(unit, [&](const Pod* pod) { return IsStillTaken(ledger, *pod); });
    if (taken && !thorough) return false;
    std::vector<const Node*> nodes;
    for (const Pod* pod : unit) nodes.push_back(pod->assignment->node);
    const Result<void, Refusal> placed = StartNominated(unit);
    if (placed) {
      // If it started elsewhere, what was held for it is anyone's.
      for (size_t i = 0; i < unit.size(); ++i) {
        if (unit[i]->assignment->node != nodes[i]) context_.cache.changes().NoteFreed(nodes[i], 0);
      }
      Commit(gang, unit);
      return true;
    }
    if (!thorough || in_vain) return false;
    const auto leaves = [&](const Node* node) { return AnythingLeaves(ledger, *node, now); };
    const bool depends_on_all = placed.error().limit || placed.error().personal || ledger.inventory().HasSharedPools();
    in_vain =
        !std::ranges::all_of(nodes, &Node::exists) ||
        (std::ranges::none_of(nodes, leaves) && (!depends_on_all || std::ranges::none_of(ledger.nodes(), leaves)));
    return false;
  });
  if (in_vain) context_.cache.gangs().DropNomination(gang);
  if (thorough && !gang.nominated.empty()) evictor_.HurryLeavers(gang);
}

}  // namespace berth::core
