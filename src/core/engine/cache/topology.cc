// Takes in the network, the ComputeDomains and the nodes' NUMA reports.

#include <algorithm>
#include <utility>

#include "core/engine/cache/cache.h"

namespace berth::core {

// Whether a tier is defined decides whether a gang is in line at all.
void Cache::NetworkChanged() {
  ledger_.Unsettle();
  gangs_.TouchAll();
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
  if (!catalog_.Put(object, true)) return;
  pods_.RefreshIf([&](const Pod& pod) {
    return pod.shape && pod.shape->key.compute_domain.empty() && pod.object.meta.ns == object.meta.ns &&
           std::ranges::count(pod.object.spec.claims, object.claim_template, &api::PodClaim::template_name) > 0;
  });
}

void Cache::SettleNuma() {
  const NumaNodes::Relief relief = ledger_.SettleNuma(now_);
  for (const Node* node : relief.nodes) changes_.NoteFreed(node, 0);
  changes_.cluster = changes_.cluster || relief.everything;
  for (const std::string& name : ledger_.rejections().Settle(now_)) {
    if (const Node& node = ledger_.NodeNamed(name); node.exists) changes_.NoteFreed(&node, 0);
  }
}

}  // namespace berth::core
