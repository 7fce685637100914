#include "tools/simulate/virtual_cluster.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace berth::simulate {
namespace {

std::vector<const api::ResourceClaim*> ClaimsNamedBy(const api::Pod& pod, const core::Engine& engine) {
  std::vector<const api::ResourceClaim*> claims;
  const auto add = [&](const std::string& name) {
    const api::ResourceClaim* claim = name.empty() ? nullptr : engine.FindClaim(api::KeyOf(pod.meta.ns, name));
    if (claim != nullptr && std::ranges::count(claims, claim) == 0) claims.push_back(claim);
  };
  for (const api::PodClaim& entry : pod.spec.claims) add(entry.claim_name);
  add(pod.extended_claim);
  return claims;
}

}  // namespace

void VirtualCluster::Bind(const core::Binding& binding, Instant now) {
  api::Pod pod = *engine_.FindPod(binding.pod.key());
  for (const core::ClaimUse& use : binding.claims) {
    api::ResourceClaim claim =
        use.create ? api::ResourceClaim{.meta = {.ns = use.claim.ns, .name = use.claim.name, .uid = pod.meta.uid},
                                        .spec = use.create->spec}
                   : *engine_.FindClaim(use.claim.key());
    if (use.create) pod.extended_claim = use.claim.name;
    claim.allocation = *use.allocation;
    claim.meta.finalizers = {std::string(api::kClaimFinalizer)};
    const api::Consumer user{.resource = "pods", .name = pod.meta.name, .uid = pod.meta.uid};
    if (std::ranges::count(claim.reserved_for, user) == 0) claim.reserved_for.push_back(user);
    engine_.Put(std::move(claim));
  }
  pod.spec.node_name = binding.node;
  pod.phase = api::Pod::Phase::kRunning;
  pod.ready = true;
  pod.started = now;
  engine_.Put(std::move(pod));
}

void VirtualCluster::Release(const core::ClaimRelease& release) {
  const api::ResourceClaim* stored = engine_.FindClaim(release.claim.key());
  if (stored == nullptr) return;
  api::ResourceClaim claim{.meta = stored->meta, .spec = stored->spec};
  release.remove ? engine_.Erase(claim) : engine_.Put(std::move(claim));
}

void VirtualCluster::Unreserve(const api::Pod& pod) {
  std::vector<api::ResourceClaim> claims;
  for (const api::ResourceClaim* claim : ClaimsNamedBy(pod, engine_)) claims.push_back(*claim);
  for (api::ResourceClaim& claim : claims) {
    std::erase_if(claim.reserved_for, [&](const api::Consumer& user) { return user.uid == pod.meta.uid; });
    if (claim.reserved_for.empty()) claim.allocation.reset();
    claim.meta.name == pod.extended_claim ? engine_.Erase(claim) : engine_.Put(std::move(claim));
  }
}

void VirtualCluster::Finish(const std::string& pod_key) {
  api::Pod pod = *engine_.FindPod(pod_key);
  pod.phase = api::Pod::Phase::kSucceeded;
  pod.ready = false;
  engine_.Put(pod);
  Unreserve(pod);
}

api::Pod VirtualCluster::Delete(const std::string& pod_key) {
  api::Pod old = *engine_.FindPod(pod_key);
  engine_.Erase(old);
  Unreserve(old);
  return old;
}

void VirtualCluster::SetNode(api::Node node, bool reachable) {
  for (const char* effect : {"NoSchedule", "NoExecute"}) {
    if (!reachable) node.taints.push_back({.key = "node.kubernetes.io/unreachable", .effect = effect});
  }
  engine_.Put(std::move(node));
}

void VirtualCluster::Recreate(const api::Pod& old, Instant now) {
  api::Pod pod{.meta = old.meta, .spec = old.spec};
  pod.meta.uid = fmt::format("replacement {}", ++replacements_);
  pod.meta.created = now;
  pod.spec.node_name.clear();
  for (const api::PodClaim& entry : pod.spec.claims) {
    const api::ResourceClaim* stored = engine_.FindClaim(api::KeyOf(pod.meta.ns, entry.claim_name));
    if (stored == nullptr || !stored->meta.controller || stored->meta.controller->uid != old.meta.uid) continue;
    api::ResourceClaim claim = *stored;
    claim.meta.controller = api::Owner{.kind = "Pod", .name = pod.meta.name, .uid = pod.meta.uid};
    engine_.Put(std::move(claim));
  }
  engine_.Put(std::move(pod));
}

std::vector<const api::Allocation*> VirtualCluster::AllocationsOf(const api::Pod& pod) const {
  std::vector<const api::Allocation*> allocations;
  for (const api::ResourceClaim* claim : ClaimsNamedBy(pod, engine_)) {
    if (claim->allocation && !claim->reserved_for.empty() && claim->reserved_for.front().uid == pod.meta.uid) {
      allocations.push_back(&*claim->allocation);
    }
  }
  return allocations;
}

}  // namespace berth::simulate
