// Takes in the network, the ComputeDomains and the nodes' NUMA reports.

#include <algorithm>
#include <utility>

#include "core/engine/cache/cache.h"

namespace berth::core {

// Whether a tier is defined decides whether a gang is in line at all.
void Cache::NetworkChanged() {
  ledger_.Unsettle();
  TouchAll();
}

void Cache::PutOne(api::HyperNode object) {
  if (ledger_.network().Put(std::move(object))) NetworkChanged();
}

void Cache::SetNetworkTiers() {
  std::vector<Network::LabelTier> tiers;
  tiers.reserve(policy_.network_tiers.size());
  for (const auto& [name, label] : policy_.network_tiers) tiers.push_back({.name = name, .node_label = label});
  ledger_.network().SetLabelTiers(std::move(tiers));
}

void Cache::PutOne(const api::ComputeDomain& object) {
  if (object.claim_template.empty()) return;
  api::Ref& known = compute_domains_[api::KeyOf(object.meta.ns, object.claim_template)];
  if (std::exchange(known, object.meta.ref()) == object.meta.ref()) return;
  RefreshPods([&](const Pod& pod) {
    return pod.shape && pod.shape->key.compute_domain.empty() && pod.object.meta.ns == object.meta.ns &&
           std::ranges::count(pod.object.spec.claims, object.claim_template, &api::PodClaim::template_name) > 0;
  });
}

void Cache::EraseComputeDomain(const api::Meta& meta) {
  std::erase_if(compute_domains_,
                [&](const auto& entry) { return entry.second.name == meta.name && entry.second.ns == meta.ns; });
}

std::string Cache::ComputeDomainOf(const Pod& pod) const {
  for (const Claim* claim : pod.claims) {
    if (!claim->demand) continue;
    for (const api::DeviceConfig& config : devices::SpecOf(*claim->demand).config) {
      if (!config.compute_domain.empty()) return config.compute_domain;
    }
  }
  if (compute_domains_.empty()) return {};
  for (const api::PodClaim& entry : pod.object.spec.claims) {
    if (const api::Ref* domain = Find(compute_domains_, api::KeyOf(pod.object.meta.ns, entry.template_name))) {
      return domain->uid;
    }
  }
  return {};
}

void Cache::SettleNuma() {
  const NumaNodes::Relief relief = ledger_.SettleNuma(now_);
  for (const Node* node : relief.nodes) NoteFreed(node, 0);
  changes_.everything = changes_.everything || relief.everything;
}

}  // namespace berth::core
