#include "core/engine/actions/upkeep.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

namespace berth::core {
namespace {

constexpr Duration kRetry = std::chrono::seconds(10);

bool IsBroken(const GangInfo& gang) {
  // An inconsistent tree causes no eviction, though it may be what keeps the gang short.
  if (gang.live == 0 || gang.whole() || gang.queue->suspect) return false;
  const int32_t met = gang.persisted.minimum_met;
  if (met > 0 && met < gang.spec.min_member && gang.tally.total() >= met) return false;
  // A job that is finishing may have had its succeeded pods deleted.
  return !gang.persisted.finishing || std::ranges::any_of(gang.members, &Pod::pending);
}

// A spare subgroup that has lost a pod can do no work with the rest.
bool HasBrokenSubgroup(const GangInfo& gang) {
  return gang.live > 0 && gang.whole() && gang.tally.HasPartialSubgroup() && !gang.queue->suspect &&
         !gang.persisted.finishing;
}

// Its controller takes a moment to replace a pod, and the room would be gone by then.
void KeepRoomForReplacements(Context& context, GangInfo& gang, bool keep) {
  Totals use;
  if (keep && gang.obstacle && gang.obstacle->kind == Refusal::Kind::kIncomplete) {
    use = gang.used;
    const int64_t missing = std::max<int64_t>(1, gang.tally.MostNeeded(gang.spec));
    for (const auto& [key, value] : gang.summary.largest_member.Entries()) use.at(key) += value.Times(missing);
  }
  if (use.Entries() == gang.whole_use) return;
  context.ledger.SetWholeUse(gang, use.Entries());
  context.cache.changes().NoteQuotaFreed();
}

bool OnlyWaitersUse(const Claim& claim) {
  return std::ranges::all_of(claim.object->reserved_for, [&](const api::Consumer& consumer) {
    return std::ranges::any_of(claim.named_by, [&](const Pod* pod) {
      return pod->object.meta.uid == consumer.uid && pod->gang != nullptr && pod->pending();
    });
  });
}

}  // namespace

void ReleaseIfBroken(Context& context, Evictor& evictor, GangInfo& gang) {
  PersistedState& persisted = gang.persisted;
  const bool in_time = context.now < persisted.short_since.value_or(context.now) + context.policy.broken_gang_timeout;
  KeepRoomForReplacements(context, gang, in_time && IsBroken(gang));
  if (!gang.nominated.empty()) return;
  // While its PodGroup is missing, a gang's minimum is not known. The one that comes with the group is not a raised
  // one.
  if (gang.live == 0 || (gang.is_group() && !gang.object)) {
    persisted.minimum_met = 0;
  } else if (gang.whole()) {
    persisted.minimum_met = gang.spec.min_member;
  }
  const bool whole = HasBrokenSubgroup(gang);
  if (!IsBroken(gang) && !whole) return persisted.short_since.reset();
  if (!persisted.short_since) persisted.short_since = std::chrono::ceil<std::chrono::seconds>(context.now);
  const Instant due = *persisted.short_since + context.policy.broken_gang_timeout;
  if (context.now < due) return context.RemindAt(gang, due);

  Unit pods;
  bool ready = true;
  for (Pod* pod : gang.members) {
    if (!pod->assignment || pod->Has(State::kTerminating)) continue;
    if (whole && gang.tally.Missing(pod->position, gang.spec) == 0) continue;
    if (pod->traits.pinned() || !pod->assignment->node->in_pool) return;
    ready = ready && pod->Has(State::kBound) && pod->rest_until <= context.now;
    pods.push_back(pod);
  }
  const std::string span = FormatDuration(context.policy.broken_gang_timeout);
  const Eviction how{
      .reason = "GangReleased",
      .message =
          whole ? fmt::format("the pod's subgroup has had too few pods for {}, and waits its turn to start whole", span)
                : fmt::format("the job has had only {} for {}, and waits its turn to start whole",
                              gang.tally.DescribeShortfall(gang.spec), span)};
  if (!ready || pods.empty() || !evictor.Expel(gang, pods, how)) context.RemindAt(gang, context.now + kRetry);
}

void EnforceRunTime(Context& context, Evictor& evictor, GangInfo& gang) {
  if (gang.live == 0 || gang.queue->suspect) return;
  std::optional<Duration> most = MaxRunTime(*gang.queue);
  const bool own_limit = gang.summary.run_limit && (!most || gang.summary.run_limit < most);
  if (own_limit) most = gang.summary.run_limit;
  if (!most) return;
  Unit overdue;
  for (Pod* pod : gang.members) {
    if (!pod->Has(State::kBound) || pod->traits.essential || !pod->assignment->node->in_pool) continue;
    const Instant due = std::max(pod->started + *most, pod->rest_until);
    due <= context.now ? overdue.push_back(pod) : context.RemindAt(gang, due);
  }
  if (overdue.empty()) return;
  const std::string message =
      own_limit
          ? fmt::format("the pod has run for the {} that its job's label allows", FormatDuration(*most))
          : fmt::format("the pod has run for the {} that queue \"{}\" allows", FormatDuration(*most), gang.queue->name);
  // A disruption budget delays this, but not for ever.
  const auto long_overdue = [&](const Pod* pod) {
    const std::optional<Duration>& delay = context.policy.max_reclaim_delay;
    return delay && !pod->adopted && pod->started + *most + *delay <= context.now;
  };
  const Eviction how{
      .reason = "RunTimeExceeded", .message = message, .forced = std::ranges::all_of(overdue, long_overdue)};
  if (!evictor.Expel(gang, overdue, how)) context.RemindAt(gang, context.now + kRetry);
}

void AskToRelease(Context& context, GangInfo& gang, Claim& claim, bool remove) {
  context.RemindAt(gang, context.now + kRetry);
  if (claim.release_asked && context.now < *claim.release_asked + kRetry) return;
  claim.release_asked = context.now;
  const api::Meta& meta = claim.object->meta;
  context.effects.releases.push_back(
      {.claim = meta.ref(), .resource_version = meta.resource_version, .remove = remove});
}

void RemoveSpentClaims(Context& context, GangInfo& gang) {
  if (gang.summary.finished == 0) return;
  for (const Pod* pod : gang.members) {
    const api::Pod& object = pod->object;
    if (!object.finished() || object.extended_claim.empty()) continue;
    Claim* claim = context.cache.claims().Find(api::KeyOf(object.meta.ns, object.extended_claim));
    if (claim != nullptr && claim->abandoned) AskToRelease(context, gang, *claim, true);
  }
}

void ReleaseStaleClaims(Context& context, GangInfo& gang, Stale which) {
  for (const Pod* pod : gang.members) {
    if (pod->assignment || !pod->pending() || (which == Stale::kOfBlockedPods && !pod->blocker)) continue;
    for (Claim* claim : pod->claims) {
      if (!claim->object || claim->users > 0) continue;
      const api::ResourceClaim& object = *claim->object;
      const bool leftover = claim == pod->extended;
      const bool ours =
          std::ranges::count(object.meta.finalizers, api::kClaimFinalizer) > 0 || !object.reserved_for.empty();
      if (!leftover && (!object.allocation || !(ours || which == Stale::kAll) || !OnlyWaitersUse(*claim))) {
        continue;
      }
      AskToRelease(context, gang, *claim, leftover);
    }
  }
}

}  // namespace berth::core
