// Makes placeholders, and does away with them.

#include "core/engine/cache/dry_run.h"

#include <fmt/core.h>

#include <string>
#include <utility>

namespace berth::core {
namespace {

// No object's name has one, so the names of placeholders and of their claims are theirs alone.
constexpr char kPlaceholderMark = ':';

}  // namespace

DryRun::DryRun(Cache& cache, GangInfo& gang) : cache_(cache), gang_(gang) {
  cache_.pod_sets().Expect(gang_, false);
  // This may refile real pods that share a claim with a placeholder, so it comes while they are in place.
  cache_.pod_sets().MakePlaceholders(gang_);
  SwapMembers();
  for (Pod& pod : gang_.pod_sets->placeholders) {
    gang_.members.insert(gang_.members.end(), &pod);
    cache_.pods().AttachPending(pod);
  }
}

DryRun::~DryRun() {
  for (Pod& pod : gang_.pod_sets->placeholders) {
    if (!pod.assignment && !pod.blocker) cache_.pods().Delist(pod);
  }
  SwapMembers();
  if (gang_.nominated.empty()) cache_.pod_sets().DismissPlaceholders(gang_);
  cache_.pod_sets().Expect(gang_, gang_.nominated.empty());
}

void DryRun::SwapMembers() {
  gang_.pod_sets->in_dry_run = !gang_.pod_sets->in_dry_run;
  std::swap(gang_.members, members_);
  std::swap(gang_.waiting, waiting_);
  std::swap(gang_.summary.blocked, blocked_);
  std::swap(gang_.obstacle, obstacle_);
}

void PodSetCache::MakePlaceholders(GangInfo& gang) {
  std::deque<Pod>& placeholders = gang.pod_sets->placeholders;
  for (const workload::PodSet& set : gang.pod_sets->sets) {
    for (int32_t i = 0; i < set.count; ++i) {
      Pod& pod = placeholders.emplace_back();
      pod.object = set.pod;
      api::Meta& meta = pod.object.meta;
      meta.name = meta.uid = fmt::format("{}{}{}", gang.key.name, kPlaceholderMark, placeholders.size());
      if (!set.partition_label.empty()) meta.labels[set.partition_label] = std::to_string(i / set.partition_size);
      pod.gang = &gang;
      pod.position = workload::PositionOf(pod.object, gang.spec);
      pod.traits = workload::TraitsOf(pod.object, gang.object ? &gang.object->meta : nullptr, DefaultsOf(*gang.queue));
      pod.traits.essential = pod.traits.essential || catalog_.IsGuest(pod.object);
      pod.started = cache_.now();
      for (api::PodClaim& entry : pod.object.spec.claims) LinkPlaceholderClaim(pod, entry);
    }
  }
}

void PodSetCache::LinkPlaceholderClaim(Pod& pod, api::PodClaim& entry) {
  const api::Meta& meta = pod.object.meta;
  const devices::DemandPtr* demand = Find(templates_, api::KeyOf(meta.ns, std::exchange(entry.template_name, {})));
  if (demand != nullptr) entry.claim_name = meta.name + kPlaceholderMark + entry.name;
  if (entry.claim_name.empty()) return;
  Claim& claim = cache_.claims().Link(pod, entry.claim_name);
  if (demand == nullptr) return;
  claim.demand = *demand;
  claim.object = std::make_unique<api::ResourceClaim>();
  claim.object->meta = {.ns = meta.ns, .name = entry.claim_name, .uid = entry.claim_name};
}

void PodSetCache::DismissPlaceholders(GangInfo& gang) {
  for (Pod& pod : gang.pod_sets->placeholders) {
    for (Claim* claim : pod.claims) {
      std::erase(claim->named_by, &pod);
      cache_.claims().Refresh(*claim);
      if (!claim->key.contains(kPlaceholderMark)) continue;
      claim->object.reset();
      claim->demand.reset();
    }
  }
  gang.pod_sets->placeholders.clear();
}

void PodSetCache::StandDown(GangInfo& gang) {
  if (gang.nominates_placeholders()) cache_.gangs().DropNomination(gang);
  Expect(gang, false);
}

}  // namespace berth::core
