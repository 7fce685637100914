#include "core/engine/admission.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "core/engine/rehearsal.h"
#include "core/engine/standing.h"
#include "core/engine/verdict.h"
#include "core/eviction/outlook.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

// Most gangs start sooner than this, and so cost no write for the time of their admission.
constexpr Duration kWorthRecording = std::chrono::seconds(15);
constexpr int32_t kMostDoublings = 3;

size_t SeatedStandIns(const Entrant& gang) { return gang.holds_stand_ins() ? gang.held.front().size() : 0; }

bool RunsPods(const Entrant& gang) { return std::cmp_greater(gang.live, SeatedStandIns(gang)); }

bool PodsHaveCome(const Entrant& gang) {
  size_t waiting = 0;
  for (const auto& [key, batch] : gang.waiting) waiting += batch.pods.size();
  return RunsPods(gang) || waiting >= SeatedStandIns(gang);
}

void EndProbation(Entrant& gang) {
  gang.probation.since.reset();
  gang.memory.admitted_at.reset();
}

Refusal OverQuotaOfGang(const Limit& limit, Quantity needed, const ResourceNames& names) {
  Refusal refusal = OverLimit(limit, needed, names);
  refusal.message += fmt::format("; its pods need {}", needed.ToString());
  return refusal;
}

bool StillScarce(Ledger& ledger, const Cohort& cohort) {
  if (!cohort.sleep || !cohort.sleep->threshold || cohort.feasible_in != ledger.epoch()) return false;
  const auto& [gauge, needed] = *cohort.sleep->threshold;
  if (gauge.queue != nullptr) return false;
  return needed > (gauge.key.valid() ? ledger.index().free()[gauge.key] : ledger.index().free_accelerators());
}

// A gang that its quota refuses has not been tried on the empty cluster.
bool MayEverFit(Context& context, Entrant& gang) {
  Cohort& cohort = *gang.cohort;
  const uint64_t epoch = context.ledger.epoch();
  if (cohort.key->podless || context.policy.cluster_autoscaler || cohort.feasible_in == epoch) return true;
  if (cohort.prospectless_in == epoch) return false;
  std::optional<Rehearsal> rehearsal;
  if (cohort.outlined()) rehearsal.emplace(context.roster, gang);
  // Unlike its refusal, this counts the devices that serve its extended resources.
  const auto too_much = [&](const Amount& each) { return CeilingBelow(*gang.queue, each) != nullptr; };
  const bool fits = std::ranges::none_of(AskOf(context.ledger, NextPods(gang), false), too_much) &&
                    !WhyNeverFits(context.ledger, gang, context.StartTerms());
  (fits ? cohort.feasible_in : cohort.prospectless_in) = epoch;
  return fits;
}

}  // namespace

void TendAdmission(Context& context, Entrant& gang) {
  Probation& probation = gang.probation;
  if (gang.holds_stand_ins() && PodsHaveCome(gang)) {
    context.roster.DropHold(gang);
    probation.first_call = true;
  }
  if (RunsPods(gang)) probation.lapses = 0;
  if (!gang.admitted || RunsPods(gang) || !(gang.outline || context.policy.cluster_autoscaler)) {
    return EndProbation(gang);
  }
  const Instant since =
      probation.since.value_or(gang.memory.admitted_at.value_or(std::chrono::floor<std::chrono::seconds>(context.now)));
  const Duration timeout = context.policy.admission_timeout;
  probation.since = since;
  if (context.now >= since + timeout) {
    context.roster.Unadmit(gang);
    probation.rest_until = context.now + timeout * (1 << std::min(probation.lapses++, kMostDoublings));
    return EndProbation(gang);
  }
  if (context.now >= since + kWorthRecording) gang.memory.admitted_at = since;
  context.RemindAt(gang, since + (gang.memory.admitted_at ? timeout : std::min(timeout, kWorthRecording)));
}

std::optional<Refusal> AdmissionBar(Context& context, Entrant& gang) {
  if (gang.outline && gang.outline->problem) return gang.outline->problem;
  if (gang.probation.lapses == 0) return std::nullopt;
  // Its pods are there, and it is admitted again when they can start.
  if (gang.obstacle && std::cmp_greater_equal(gang.blocked, gang.spec.min_member)) return gang.obstacle;
  if (context.now >= gang.probation.rest_until) return std::nullopt;
  context.RemindAt(gang, gang.probation.rest_until);
  return Refusal{
      .kind = Refusal::Kind::kIncomplete,
      .message = fmt::format("it was admitted and did not start within {}, so it holds nothing until {}{}",
                             FormatDuration(context.policy.admission_timeout), FormatTime(gang.probation.rest_until),
                             gang.obstacle ? "; " + gang.obstacle->message : "")};
}

std::optional<Cohort::Sleep> RefusalByAmounts(Context& context, const Cohort& cohort, bool might_evict) {
  Ledger& ledger = context.ledger;
  const Entrant& gang = cohort.head();
  for (const Amount& least : gang.min_resources) {
    if (const Queue* queue = CeilingBelow(*gang.queue, least)) {
      return Cohort::Sleep{.verdict = OverQuotaOfGang({.queue = queue, .key = least.key}, least.value, ledger.names()),
                           .hopeless = true};
    }
  }
  if (might_evict) return std::nullopt;
  for (const auto& [key, least] : gang.min_resources) {
    const std::optional<Limit> limit = ledger.queues().Room({.queue = gang.queue}, key);
    if (limit && least > limit->room && limit->kind != Limit::Kind::kClusterWithheld) {
      return SleepUnder(gang, OverQuotaOfGang(*limit, least, ledger.names()));
    }
  }
  return StillScarce(ledger, cohort) ? cohort.sleep : std::nullopt;
}

bool IsOverOwnCeiling(const Entrant& gang, const Refusal& refusal) {
  const std::optional<Limit>& limit = refusal.limit;
  return limit && limit->queue == gang.queue &&
         (limit->kind == Limit::Kind::kCapability || limit->kind == Limit::Kind::kWithheld);
}

std::optional<Refusal> BehindAStarvedGang(Context& context, const Entrant& gang) {
  const Line::Gangs& line = context.line.Of(*gang.queue);
  Entrant& first = **std::ranges::find_if(line, [&](const Entrant* each) {
    return each == &gang || (!each->rank.elastic && !each->cohort->stands_aside());
  });
  if (&first == &gang || !first.cohort->sleep) return std::nullopt;
  const Refusal& verdict = first.cohort->sleep->verdict;
  if (!verdict.limit || !IsOverOwnCeiling(first, verdict)) return std::nullopt;
  const Limit& limit = *verdict.limit;
  // The quota comes back as the queue's own work ends.
  const bool attainable = CeilingBelow(*gang.queue, {.key = limit.key, .value = verdict.needed}) == nullptr;
  const bool due = first.priority > gang.priority || first.created + context.policy.reserve_after <= context.now;
  if (!attainable || !due || !workload::AmountOf(gang.min_resources, limit.key).positive()) return std::nullopt;
  if (!MayEverFit(context, first)) return std::nullopt;
  return Refusal{.kind = Refusal::Kind::kBehind,
                 .message = fmt::format("what queue \"{}\" has left of its {} is reserved for {}", gang.queue->name,
                                        context.ledger.names().Name(limit.key), first.title())};
}

}  // namespace berth::core
