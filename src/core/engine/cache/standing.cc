#include "model/workload/standing.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/engine/cache/cache.h"
#include "core/engine/gang/earliest.h"
#include "model/workload/annotations.h"
#include "model/workload/sharing.h"

namespace berth::core {
namespace {

bool GainsProtection(const workload::Traits& before, const workload::Traits& now) {
  return (now.pinned() && !before.pinned()) || now.cooldown > before.cooldown;
}

bool HasSingleWriter(const Volumes& volumes, const api::Pod& pod) {
  return std::ranges::any_of(pod.spec.volumes, [&](const api::PodVolume& volume) {
    if (volume.source == api::PodVolume::Source::kInlineDisk) return !volume.read_only;
    const api::PersistentVolumeClaim* claim = volume.source == api::PodVolume::Source::kClaim
                                                  ? volumes.FindClaim(api::KeyOf(pod.meta.ns, volume.name))
                                                  : nullptr;
    return claim != nullptr &&
           std::ranges::none_of(claim->access_modes, [](const std::string& mode) { return mode.ends_with("Many"); });
  });
}

}  // namespace

void Standings::Stamp(Pod& pod) {
  pod.adopted = false;
  pod.stamped = true;
  if (pod.object.meta.deleted) return;
  cache_.findings().annotations.push_back({.on = {.ref = pod.object.meta.ref()},
                                           .key = std::string(workload::kStartedUnder),
                                           .value = std::string(workload::kRulesVersion)});
}

// For a pod of ours that has a node. `before` are the traits that it was last counted with.
void Standings::Judge(Pod& pod, const workload::Traits& before) {
  const api::Meta& meta = pod.object.meta;
  pod.stamped = pod.stamped || meta.annotations.contains(workload::kStartedUnder);
  if (pod.adopted && GainsProtection(before, pod.traits)) Stamp(pod);
  // A pod that no API server has stored, as in a manifest, has no past.
  if (!pod.stamped && !pod.adopted && !meta.resource_version.empty())
    cache_.adopting() ? void(pod.adopted = true) : Stamp(pod);
  if (pod.adopted) pod.traits.essential = pod.traits.essential || pod.traits.daemon || pod.traits.critical;
  const std::optional<Duration>& delay = policy_.max_reclaim_delay;
  pod.slow_to_stop = delay && pod.object.spec.grace_period > std::max<Duration>(*delay, api::PodSpec().grace_period);

  const std::string_view checkpoint = workload::Setting(meta, workload::kCheckpointedAt);
  const std::string* due = cache_.recovering() && !pod.warning ? Find(meta.annotations, workload::kEvictAt) : nullptr;
  if (const Result<Instant> at = due != nullptr ? ParseTime(*due) : Fail("")) {
    pod.warning = std::make_unique<Pod::Warning>(*at);
    cache_.findings().warned.push_back(meta.ref());
    const Result<Instant> saved = ParseTime(checkpoint);
    if (!saved || *saved < *at - std::min(pod.traits.notice, delay.value_or(pod.traits.notice)))
      pod.warning->checkpoint = checkpoint;
  }
  if (pod.warning && pod.traits.notice > Duration() && !checkpoint.empty() && checkpoint != pod.warning->checkpoint) {
    pod.warning->due = std::min(pod.warning->due, cache_.now());
  }
  const std::string* until = cache_.recovering() ? Find(meta.annotations, workload::kBackfilledUntil) : nullptr;
  if (const Result<Instant> at = until != nullptr ? ParseTime(*until) : Fail("")) NoteBackfilled(pod, *at);
}

void Standings::NoteBackfilled(Pod& pod, Instant leave_by) {
  pod.leave_by = leave_by;
  backfilled_.emplace(leave_by, pod.object.meta.ref());
}

void Standings::ReviewBackfilled() {
  for (; !backfilled_.empty() && backfilled_.begin()->first <= cache_.now(); backfilled_.erase(backfilled_.begin())) {
    const Pod* pod = cache_.pods().Find(backfilled_.begin()->second);
    if (pod == nullptr || !pod->leave_by || pod->object.finished()) continue;
    overstayers_.insert(backfilled_.begin()->second);
    changes_.victims = changes_.any = true;
  }
}

std::optional<Instant> Standings::next_overstay() const {
  return backfilled_.empty() ? std::nullopt : std::optional(backfilled_.begin()->first);
}

Unit Standings::Overstayers() {
  Unit pods;
  std::erase_if(overstayers_, [&](const api::Ref& ref) {
    Pod* pod = cache_.pods().Find(ref);
    if (pod == nullptr || !pod->leave_by || pod->object.finished() || pod->object.meta.deleted) return true;
    if (pod->gang != nullptr && pod->Has(State::kBound)) pods.push_back(pod);
    return false;
  });
  return pods;
}

bool Standings::IsLost(const Pod& pod, const Node& node) const {
  return pod.gang != nullptr && node.silent && pod.object.meta.deleted && *pod.object.meta.deleted <= cache_.now();
}

void Standings::NoteLost(const Pod& pod) {
  for (Claim* claim : pod.claims) {
    if (!claim->allocation || claim->allocation->payer == nullptr || claim->live_users > 0) continue;
    Allocation allocation = ledger_.DeallocateClaim(*claim);
    allocation.payer = nullptr;
    ledger_.AllocateClaim(*claim, std::move(allocation));
  }
  const api::Meta& meta = pod.object.meta;
  const bool named = meta.controller && meta.controller->kind == "StatefulSet";
  if (!pod.assignment->node->exists || !(named || HasSingleWriter(ledger_.volumes(), pod.object))) return;
  cache_.findings().notices.push_back(
      {.pod = meta.ref(),
       .reason = "NodeUnreachable",
       .message =
           fmt::format("node {} has not confirmed that this pod stopped. Its queue no longer pays for it, but berth "
                       "does not remove it, because {}. An administrator who knows that the node is off can taint the "
                       "node node.kubernetes.io/out-of-service",
                       pod.assignment->node->name(),
                       named ? "a StatefulSet must not run it twice" : "only one node may write to its volume")});
}

void Standings::ReviewTerminating() {
  next_loss_.reset();
  for (Pod* pod : std::vector(terminating_.begin(), terminating_.end())) {
    const Assignment& assignment = *pod->assignment;
    if (assignment.lost != IsLost(*pod, *assignment.node)) {
      cache_.pods().Refresh(*pod);
    } else if (!assignment.lost && assignment.node->silent) {
      next_loss_ = Earliest(next_loss_, pod->object.meta.deleted);
    }
  }
}

void Standings::NoteTerminating(Pod& pod, const Assignment& assignment) {
  const Instant deadline = pod.object.meta.deleted.value_or(cache_.now());
  terminating_.insert(&pod);
  const std::optional<Duration>& delay = policy_.max_reclaim_delay;
  pod.slow_to_stop = delay && deadline > cache_.now() + std::max(*delay, api::PodSpec().grace_period);
  if (pod.slow_to_stop && !pod.adopted && !pod.traits.essential) slow_leavers_.emplace(pod.object.meta.key(), &pod);
  if (assignment.node->silent && !assignment.lost) next_loss_ = Earliest(next_loss_, deadline);
}

void Standings::ForgetTerminating(Pod& pod) {
  if (terminating_.erase(&pod) > 0) slow_leavers_.erase(pod.object.meta.key());
}

}  // namespace berth::core
