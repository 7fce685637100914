#include "core/engine/starter.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "core/engine/admission.h"
#include "core/engine/standing.h"
#include "core/engine/upkeep.h"
#include "core/engine/verdict.h"
#include "core/eviction/eviction_rules.h"
#include "core/placement/gang_placer.h"
#include "core/placement/pod_placer.h"
#include "core/placement/scope.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

bool StillTaken(Ledger& ledger, const Pod& pod) {
  const Node& node = *pod.seat->node;
  const auto overrun = [&](const Amount& ask) {
    return node.Free(ask.key) < Quantity() && node.Supplies(*pod.shape, ask.key);
  };
  const auto overbooked = [&](const Claim* claim) {
    return claim->grant && ledger.inventory().Overbooked(*claim->grant->allocation);
  };
  return std::ranges::any_of(pod.shape->key.requests, overrun) || std::ranges::any_of(pod.claims, overbooked);
}

bool AnythingLeaves(Ledger& ledger, const Node& node, Instant now) {
  return ledger.numa().Lags(node) ||
         std::ranges::any_of(node.pods, [&](const Pod* pod) { return IsLeaving(*pod, now); }) ||
         std::ranges::any_of(node.claims, [&](const Claim* claim) { return IsLeaving(*claim, now); });
}

Binding BindingOf(const Pod& pod) {
  Binding binding{.pod = pod.object.meta.ref(), .node = pod.seat->node->name(), .volumes = pod.seat->volumes};
  for (const Claim* claim : pod.claims) {
    if (!claim->grant) continue;
    const Grant& grant = *claim->grant;
    binding.claims.push_back(
        {.claim = claim->object ? claim->object->meta.ref()
                                : api::Ref{.ns = pod.object.meta.ns, .name = workload::ExtendedClaimName(pod.object)},
         .allocation = grant.allocation,
         .fresh = grant.unwritten,
         .create = grant.to_create});
  }
  return binding;
}

}  // namespace

std::optional<Refusal> Starter::BehindTheHead(const Entrant& gang) {
  if (!gang.queue->spec().fifo) return std::nullopt;
  for (const Entrant* ahead : context_.line.Of(*gang.queue)) {
    if (ahead == &gang) break;
    if (ahead->rank.elastic || ahead->cohort->stands_aside()) continue;
    return Refusal{.kind = Refusal::Kind::kBehind,
                   .message = fmt::format("queue \"{}\" is first in, first out, and a gang ahead of this one waits",
                                          gang.queue->name)};
  }
  return std::nullopt;
}

// Within a trial.
std::optional<Refusal> Starter::Admit(Entrant& gang) {
  context_.ledger.SetAdmitted(gang, true);
  for (const auto& [key, least] : gang.min_resources) {
    if (const std::optional<Limit> limit = context_.ledger.queues().Excess({.queue = gang.queue}, key, true)) {
      Refusal refusal = OverLimit(*limit, least, context_.ledger.names());
      refusal.message = "its minResources cannot be admitted: " + refusal.message;
      return refusal;
    }
  }
  return std::nullopt;
}

Result<Unit, Refusal> Starter::PlaceElastic(Entrant& gang, const Terms& terms) {
  Entrant::Errand& errand = gang.errand;
  const bool alike = gang.waiting.size() == 1 && gang.spec.sub_groups.empty();
  if (alike || errand.pass != pass_) {
    errand = {.pass = alike ? 0 : pass_, .units = WaitingUnits(gang, UnitOrder::kByName, alike ? 1 : INT64_MAX)};
    std::ranges::reverse(errand.units);
  }
  // A unit that is placed stays on the list, since the trial may be undone.
  for (; !errand.units.empty(); errand.units.pop_back()) {
    const Unit& unit = errand.units.back();
    if (unit.front()->seat || std::cmp_less(unit.size(), gang.tally.Missing(unit.front()->position, gang.spec))) {
      continue;
    }
    if (!alike && gang.waiting.at(Roster::BatchKeyOf(*unit.front())).refused_in == pass_) continue;
    Terms fenced = terms;
    Result<void, Refusal> placed = SeatElastic(PlacingSeater(context_.ledger, fenced), unit);
    if (placed) return unit;
    Refusal& refusal = placed.error();
    if (refusal.kind == Refusal::Kind::kNoRoom && !refusal.limit) {
      refusal.message = fmt::format("no node fits ({})", refusal.message);
    }
    for (const Pod* pod : unit) {
      Batch& batch = gang.waiting.at(Roster::BatchKeyOf(*pod));
      batch.refusal = refusal;
      batch.refused_in = alike ? 0 : pass_;
    }
    Refusal& first = errand.first_refusal ? *errand.first_refusal : errand.first_refusal.emplace(refusal);
    first.personal = first.personal || refusal.personal;
    first.reserved = first.reserved || refusal.reserved;
  }
  return std::unexpected(errand.first_refusal.value_or(
      Refusal{.kind = Refusal::Kind::kIncomplete, .message = std::string(kSubgroupIncomplete)}));
}

// Within a trial.
Result<Unit, Refusal> Starter::Place(Entrant& gang, const Terms& terms) {
  if (gang.rehearsing()) {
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

void Starter::Commit(Entrant& gang, const Unit& pods) {
  reservation_.Started(pods);
  if (gang.rehearsing()) return gang.held.push_back(pods);
  Start start;
  start.bindings.reserve(pods.size());
  for (Pod* pod : pods) {
    start.bindings.push_back(BindingOf(*pod));
    context_.roster.Assume(*pod, context_.moment);
  }
  for (const Pod* pod : pods) {
    for (Claim* claim : pod->claims) {
      if (claim->grant) claim->grant->unwritten = false;
    }
  }
  context_.effects.starts.push_back(std::move(start));
  gang.memory.room_freed_for = std::max(0, gang.memory.room_freed_for - static_cast<int32_t>(pods.size()));
  gang.estimated_start.reset();
  context_.roster.Touch(gang);
}

void Starter::Refuse(Cohort& cohort, Cohort::Sleep sleep) {
  Entrant& gang = cohort.head();
  if (sleep.verdict.personal && cohort.key->alone == nullptr) {
    // Others of its shape may fare better, so it is tried again as one of a kind.
    Unit pods;
    for (const auto& [key, batch] : gang.waiting) pods.insert(pods.end(), batch.pods.begin(), batch.pods.end());
    for (Pod* pod : pods) context_.roster.MakeSolo(*pod);
    gang.errand = {};
    return;
  }
  // An autoscaler may yet add the nodes that it lacks.
  const bool may_grow = context_.policy.cluster_autoscaler && sleep.verdict.kind == Refusal::Kind::kNeverFits;
  if (sleep.hopeless && !may_grow && gang.admitted && gang.live == 0) {
    for (Entrant* each : cohort.gangs) context_.roster.Unadmit(*each);
  }
  if (std::exchange(gang.memory.room_freed_for, 0) > 0) context_.roster.Touch(gang);
  if (cohort.key->alone != nullptr) {
    ReleaseStaleClaims(context_, gang, sleep.verdict.personal ? Stale::kAll : Stale::kOurs);
  }
  cohort.refused_in = context_.moment;
  context_.line.PutToSleep(cohort, std::move(sleep));
  reservation_.Refused(cohort);
}

// A Job's controller makes no pods until its group is admitted. So a group that may take room from others is admitted
// without it, or eviction would never see its pods.
void Starter::AdmitWithoutPods(Cohort& cohort) {
  Entrant& gang = cohort.head();
  const Queue& queue = *gang.queue;
  Ledger& ledger = context_.ledger;
  const bool possible = std::ranges::all_of(gang.min_resources, [&](const Amount& least) {
    return !CeilingBelow(queue, least) && least.value <= ledger.queues().Capacity(least.key).value_or(least.value);
  });
  const bool may_evict =
      possible && evictor_.MightEvict(gang) && std::ranges::all_of(gang.min_resources, [&](const Amount& least) {
        const Quantity promised = queue.usage.promised[least.key];
        const bool preempts =
            context_.policy.preemption && context_.line.RunsBelow(queue, gang.priority) && !promised.positive();
        return preempts || WithinDeserved(queue, least.key, promised + least.value);
      });
  std::optional<Refusal> withheld = reservation_.Withholds(gang);
  std::optional<Refusal> refusal;
  {
    Trial trial(ledger);
    refusal = Admit(gang);
    if (!withheld && (!refusal || may_evict)) {
      trial.Keep();
      return context_.roster.Touch(gang);
    }
  }
  Refuse(cohort, SleepUnder(gang, std::move(refusal ? *refusal : *withheld)));
}

void Starter::Serve(Cohort& cohort) {
  Entrant& gang = cohort.head();
  if (std::exchange(gang.probation.first_call, false)) context_.roster.Touch(gang);
  if (std::optional<Refusal> behind = BehindTheHead(gang)) return Refuse(cohort, {.verdict = *std::move(behind)});
  if (gang.outline && (cohort.key->podless || cohort.outlined())) return AdmitOutlined(cohort);
  if (cohort.key->podless) return AdmitWithoutPods(cohort);
  if (std::optional<Cohort::Sleep> sleep = TryToStart(cohort)) Refuse(cohort, *std::move(sleep));
}

std::optional<Cohort::Sleep> Starter::TryToStart(Cohort& cohort) {
  Entrant& gang = cohort.head();
  Terms terms = context_.StartTerms();
  if (gang.rehearsing()) terms.tenure = Tenure::kHeld;
  const auto attempt = [&](bool keep) {
    Trial trial(context_.ledger);
    Result<Unit, Refusal> placed = Place(gang, terms);
    if (placed && keep) trial.Keep();
    return placed;
  };
  // Finding the reserved room is dear, so it is not done for a gang that does not fit anyway.
  const bool concerned = reservation_.Concerns(gang);
  Result<Unit, Refusal> placed = attempt(!concerned);
  const bool fits = placed.has_value();
  if (fits && concerned) {
    if (std::optional<Refusal> withheld = reservation_.Withholds(gang)) {
      return Cohort::Sleep{.verdict = *std::move(withheld)};
    }
    terms.reserved = reservation_.RoomAgainst(gang);
    placed = attempt(true);
  }
  if (placed) {
    for (Pod* pod : *placed) context_.roster.Delist(*pod);
    Commit(gang, *placed);
    return std::nullopt;
  }

  Cohort::Sleep sleep = Diagnose(context_, gang, std::move(placed.error()));
  const Refusal::Kind kind = sleep.verdict.kind;
  // Nobody is evicted for a gang that only waits for the reservation's holder to go first.
  const bool room_would_help =
      !fits && !sleep.hopeless &&
      (kind == Refusal::Kind::kNoRoom || kind == Refusal::Kind::kQuota || kind == Refusal::Kind::kSearchBudget);
  const bool preempts = context_.policy.preemption && context_.line.RunsBelow(*gang.queue, gang.priority);
  // A plan is made for the pods at hand, and would start them although the rest of minResources cannot be had.
  const bool inadmissible = gang.needs_admission() && IsOverOwnCeiling(gang, sleep.verdict) && !preempts;
  if (room_would_help && (gang.memory.room_freed_for > 0 || (!inadmissible && evictor_.MightEvict(gang)))) {
    const Entrant* owed = preempts || gang.memory.room_freed_for > 0 ? nullptr : reservation_.OwedTheShareOf(gang);
    const Evictor::Outcome outcome =
        owed != nullptr ? Evictor::Outcome{.note = "what its queue may reclaim is reserved for " + owed->name()}
                        : evictor_.MakeRoomFor(gang, reservation_.RoomAgainst(gang));
    if (outcome.holds_room) {
      context_.roster.Touch(gang);
      return std::nullopt;
    }
    if (!outcome.note.empty()) sleep.verdict.message += "; " + outcome.note;
  }
  CheckEmptyCluster(context_, cohort, sleep);
  return sleep;
}

// Each pod goes back to the node that was held for it if it can, since that arrangement is known to work.
Result<void, Refusal> Starter::RestartHeld(const Unit& unit) {
  Ledger& ledger = context_.ledger;
  Terms terms = context_.StartTerms();
  terms.explain = false;
  Trial trial(ledger);
  std::map<const Pod*, Node*> held_on;
  for (Pod* pod : unit) {
    held_on[pod] = pod->seat->node;
    Withdraw(ledger, *pod);
  }
  Result<void, Refusal> placed = SeatUnit(ledger, unit, [&](Pod& pod) -> Result<void, Refusal> {
    if (Result<> ready = ledger.volumes().Ready(pod.object); !ready) {
      return std::unexpected(Refusal{.kind = Refusal::Kind::kVolume});
    }
    PodPlacer placer(ledger, pod, terms);
    if (Node& node = *held_on[&pod]; node.exists && placer.siting().nodes.Test(node.rank) && !placer.Veto()) {
      if (Result<Slot, Obstacle> slot = placer.Fit(node)) {
        placer.Take(*std::move(slot));
        return {};
      }
    }
    return PlacePod(ledger, pod, terms);
  });
  if (placed && !StayTogether(ledger, unit, terms.exclusive_accelerators)) return std::unexpected(Refusal());
  if (placed) trial.Keep();
  return placed;
}

void Starter::RetryHold(Entrant& gang, bool thorough) {
  Ledger& ledger = context_.ledger;
  const Instant now = context_.now;
  bool in_vain = false;
  std::erase_if(gang.held, [&](const Unit& unit) {
    const bool taken = std::ranges::any_of(unit, [&](const Pod* pod) { return StillTaken(ledger, *pod); });
    if (taken && !thorough) return false;
    std::vector<const Node*> nodes;
    for (const Pod* pod : unit) nodes.push_back(pod->seat->node);
    const Result<void, Refusal> placed = RestartHeld(unit);
    if (placed) {
      // If it started elsewhere, what was held for it is anyone's.
      for (size_t i = 0; i < unit.size(); ++i) {
        if (unit[i]->seat->node != nodes[i]) context_.roster.NoteFreed(nodes[i], 0);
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
  if (in_vain) context_.roster.DropHold(gang);
}

}  // namespace berth::core
