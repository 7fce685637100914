#include "core/topology/network.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

namespace berth::core {
namespace {

// A domain for each value of the first tier's label. Racks under different spines may have one name, so the values for
// the tiers above tell domains apart too.
void AddLabelDomains(int32_t tier, std::span<const Network::LabelTier> upwards,
                     const std::vector<const api::Node*>& nodes, std::vector<Domain>& domains) {
  StringMap<Bitset> by_path;
  for (size_t rank = 0; rank < nodes.size(); ++rank) {
    std::string path;
    for (const Network::LabelTier& each : upwards) {
      const std::string* value = Find(nodes[rank]->meta.labels, each.node_label);
      if (value != nullptr && !value->empty()) path.insert(0, path.empty() ? *value : *value + "/");
      if (path.empty()) break;
    }
    if (!path.empty()) by_path[path].Set(rank);
  }
  for (auto& [path, members] : by_path) domains.push_back({.tier = tier, .name = path, .nodes = std::move(members)});
}

}  // namespace

bool Network::Put(api::HyperNode object) {
  const auto [entry, added] = hypernodes_.try_emplace(object.meta.name);
  if (!added && entry->second.spec == object.spec && entry->second.meta.uid == object.meta.uid) return false;
  entry->second = std::move(object);
  return true;
}

bool Network::Erase(const std::string& name) { return hypernodes_.erase(name) > 0; }

void Network::DefineTier(int32_t tier, const std::string& name) {
  lowest_tier_ = std::min(lowest_tier_.value_or(tier), tier);
  if (name.empty()) return;
  int32_t& named = named_tiers_.try_emplace(name, tier).first->second;
  named = std::min(named, tier);
}

void Network::Build(const std::vector<const api::Node*>& nodes) {
  lowest_tier_.reset();
  named_tiers_.clear();
  statuses_.clear();
  nodes_ = nodes;
  by_label_.clear();
  std::vector<Domain> domains;
  for (ResolvedHyperNode& resolved : ResolveHyperNodes(hypernodes_, nodes, patterns_)) {
    const api::HyperNode& object = hypernodes_.at(resolved.domain.name);
    if (!object.spec.members.empty()) DefineTier(object.spec.tier, object.spec.tier_name);
    const auto count = static_cast<int64_t>(resolved.domain.nodes.Count());
    statuses_.emplace_back(object.meta.ref(),
                           api::HyperNodeStatus{.node_count = count, .problem = std::move(resolved.problem)});
    domains.push_back(std::move(resolved.domain));
  }
  for (size_t i = 0; i < label_tiers_.size(); ++i) {
    const auto tier = static_cast<int32_t>(i + 1);
    DefineTier(tier, label_tiers_[i].name);
    AddLabelDomains(tier, std::span(label_tiers_).subspan(i), nodes, domains);
  }
  domains_ = Fabric(std::move(domains), nodes.size());

  const LabelTier clique{.node_label = std::string(kCliqueLabel)};
  std::vector<Domain> cliques;
  AddLabelDomains(0, std::span(&clique, 1), nodes, cliques);
  cliques_ = Fabric(std::move(cliques), nodes.size());
}

const Fabric& Network::DomainsFor(const api::NetworkTopology& topology) const {
  if (topology.node_label.empty()) return domains_;
  const auto [entry, added] = by_label_.try_emplace(topology.node_label);
  if (added) {
    const LabelTier tier{.node_label = topology.node_label};
    std::vector<Domain> domains;
    AddLabelDomains(1, std::span(&tier, 1), nodes_, domains);
    entry->second = Fabric(std::move(domains), nodes_.size());
  }
  return entry->second;
}

Result<int32_t> Network::HighestTier(const api::NetworkTopology& topology) const {
  if (!topology.node_label.empty()) return 1;
  if (!lowest_tier_) return Fail("there are no HyperNodes, and the scheduler's configuration has no networkTiers");
  int32_t highest = topology.highest_tier.value_or(kAnyTier);
  if (const std::string& name = topology.highest_tier_name; !name.empty()) {
    const int32_t* named = Find(named_tiers_, name);
    if (named == nullptr) {
      std::vector<std::string_view> names;
      for (const auto& entry : named_tiers_) names.emplace_back(entry.first);
      return Fail(fmt::format("no tier is named \"{}\"{}{}", name, names.empty() ? "" : "; the names are ",
                              fmt::join(names, ", ")));
    }
    highest = std::min(highest, *named);
  }
  if (highest < *lowest_tier_) {
    return Fail(fmt::format("it allows tier {} at most, and the lowest is {}", highest, *lowest_tier_));
  }
  return highest;
}

}  // namespace berth::core
