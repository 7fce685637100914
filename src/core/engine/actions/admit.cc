#include "core/engine/actions/admit.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "core/engine/actions/verdict.h"
#include "core/eviction/vacancy.h"

namespace berth::core {
namespace {

// Most gangs start sooner than this, and so cost no write for the time of their admission.
constexpr Duration kWorthRecording = std::chrono::seconds(15);
constexpr int32_t kMostDoublings = 3;
// A group that does not describe its pods has most likely been left behind.
constexpr int32_t kMostDoublingsUndescribed = 7;

size_t NominatedPlaceholders(const GangInfo& gang) {
  return gang.nominates_placeholders() ? gang.nominated.front().size() : 0;
}

bool RunsPods(const GangInfo& gang) { return std::cmp_greater(gang.live, NominatedPlaceholders(gang)); }

bool PodsHaveCome(const GangInfo& gang) {
  size_t waiting = 0;
  for (const auto& [key, batch] : gang.waiting) waiting += batch.pods.size();
  return RunsPods(gang) || waiting >= NominatedPlaceholders(gang);
}

bool AwaitsVictims(Context& context, const GangInfo& gang) {
  return std::ranges::any_of(gang.nominated.front(), [&](const Pod* pod) {
    const Node& node = *pod->assignment->node;
    return node.leavers > 0 && IsStillTaken(context.ledger, *pod) &&
           std::ranges::any_of(node.pods, [&](const Pod* other) { return IsLeaving(*other, context.now); });
  });
}

void EndBackoff(GangInfo& gang) {
  gang.backoff.since.reset();
  gang.persisted.admitted_at.reset();
}

Refusal OverQuotaOfGang(const Limit& limit, Quantity needed, const ResourceNames& names) {
  Refusal refusal = OverLimit(limit, needed, names);
  refusal.message += fmt::format("; the job needs {}", needed.ToString());
  return refusal;
}

bool StillScarce(Ledger& ledger, const EquivalenceClass& equals) {
  if (!equals.sleep || !equals.sleep->threshold || equals.feasible_in != ledger.epoch()) return false;
  const auto& [gauge, needed] = *equals.sleep->threshold;
  if (gauge.queue != nullptr) return false;
  return needed > (gauge.key.valid() ? ledger.index().free()[gauge.key] : ledger.index().free_accelerators());
}

}  // namespace

void TendAdmission(Context& context, GangInfo& gang) {
  Backoff& backoff = gang.backoff;
  if (gang.nominates_placeholders() && !gang.staged() && PodsHaveCome(gang)) {
    context.cache.gangs().DropNomination(gang);
    backoff.first_call = true;
  }
  if (RunsPods(gang)) backoff.lapses = 0;
  backoff.awaits_victims = gang.nominates_placeholders() && AwaitsVictims(context, gang);
  if (backoff.awaits_victims) context.RemindAt(gang, context.now + kWorthRecording);
  if (!gang.admitted || RunsPods(gang) || backoff.awaits_victims) return EndBackoff(gang);
  const Instant since = backoff.since.value_or(
      gang.persisted.admitted_at.value_or(std::chrono::floor<std::chrono::seconds>(context.now)));
  const Duration timeout = context.policy.admission_timeout;
  backoff.since = since;
  if (context.now >= since + timeout) {
    context.cache.gangs().Unadmit(gang);
    backoff.rest_until =
        context.now +
        timeout * (1 << std::min(backoff.lapses++, gang.pod_sets ? kMostDoublings : kMostDoublingsUndescribed));
    return EndBackoff(gang);
  }
  if (context.now >= since + kWorthRecording) gang.persisted.admitted_at = since;
  context.RemindAt(gang, since + (gang.persisted.admitted_at ? timeout : std::min(timeout, kWorthRecording)));
}

std::optional<Refusal> AdmissionBar(Context& context, GangInfo& gang) {
  if (gang.pod_sets && gang.pod_sets->problem) return gang.pod_sets->problem;
  if (gang.backoff.lapses == 0) {
    if (context.now >= gang.backoff.rest_until) return std::nullopt;
    context.RemindAt(gang, gang.backoff.rest_until);
    return Refusal{.kind = Refusal::Kind::kIncomplete,
                   .message = "what was held for this job has gone to a job with a better claim"};
  }
  // Its pods are there, and it is admitted again when they can start.
  if (gang.obstacle && std::cmp_greater_equal(gang.summary.blocked, gang.spec.min_member)) return gang.obstacle;
  if (context.now >= gang.backoff.rest_until) return std::nullopt;
  context.RemindAt(gang, gang.backoff.rest_until);
  return Refusal{
      .kind = Refusal::Kind::kIncomplete,
      .message = fmt::format("the job was admitted and did not start within {}, so nothing is held for it until {}{}",
                             FormatDuration(context.policy.admission_timeout), FormatTime(gang.backoff.rest_until),
                             gang.obstacle ? "; " + gang.obstacle->message : "")};
}

std::optional<EquivalenceClass::Sleep> RefusalByAmounts(Context& context, const EquivalenceClass& equals,
                                                        bool might_evict) {
  Ledger& ledger = context.ledger;
  const GangInfo& gang = equals.head();
  for (const Amount& least : gang.min_resources) {
    if (const Queue* queue = CeilingBelow(*gang.queue, least)) {
      return EquivalenceClass::Sleep{
          .verdict = OverQuotaOfGang({.queue = queue, .key = least.key}, least.value, ledger.names()),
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
  return StillScarce(ledger, equals) ? equals.sleep : std::nullopt;
}

bool IsOverOwnCeiling(const GangInfo& gang, const Refusal& refusal) {
  const std::optional<Limit>& limit = refusal.limit;
  return limit && limit->queue == gang.queue &&
         (limit->kind == Limit::Kind::kCapability || limit->kind == Limit::Kind::kWithheld);
}

}  // namespace berth::core
