#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/result.h"
#include "core/topology/fabric.h"
#include "core/topology/hypernodes.h"
#include "k8s/api/cluster.h"
#include "k8s/api/scheduling.h"
#include "k8s/api/topology.h"

namespace berth::core {

inline constexpr std::string_view kCliqueLabel = "nvidia.com/gpu.clique";
inline constexpr int32_t kAnyTier = std::numeric_limits<int32_t>::max();

// Whether it is a limit, and not only a preference. A hard mode that names no tier is a preference.
inline bool Binds(const std::optional<api::NetworkTopology>& topology) {
  return topology && topology->hard &&
         (topology->highest_tier || !topology->highest_tier_name.empty() || !topology->node_label.empty());
}

// Which nodes are close to which: in the network, by HyperNodes and by node labels alike, and over NVLink.
class Network {
 public:
  struct LabelTier {
    std::string name;
    std::string node_label;
  };

  // Each says whether it has changed anything, and takes effect at the next Build.
  bool Put(api::HyperNode object);
  bool Erase(const std::string& name);
  // From tier 1 up.
  void SetLabelTiers(std::vector<LabelTier> tiers) { label_tiers_ = std::move(tiers); }

  // `nodes` are by rank.
  void Build(const std::vector<const api::Node*>& nodes);

  [[nodiscard]] const Fabric& domains() const { return domains_; }
  // Those among which the topology chooses: the network's, or one for each value of its node label.
  [[nodiscard]] const Fabric& DomainsFor(const api::NetworkTopology& topology) const;
  // All of tier 0.
  [[nodiscard]] const Fabric& cliques() const { return cliques_; }
  // The highest tier that a topology that Binds allows. Fails if no such tier is defined, whatever nodes there are.
  [[nodiscard]] Result<int32_t> HighestTier(const api::NetworkTopology& topology) const;

  // Every HyperNode and the status that it should have, if there has been a Build since the last call.
  std::vector<std::pair<api::Ref, api::HyperNodeStatus>> TakeStatuses() { return std::exchange(statuses_, {}); }

 private:
  void DefineTier(int32_t tier, const std::string& name);

  StringMap<api::HyperNode> hypernodes_;
  std::vector<LabelTier> label_tiers_;
  MemberPatterns patterns_;

  Fabric domains_;
  Fabric cliques_;
  // As Build was given them, and the domains of each label that has been asked for since.
  std::vector<const api::Node*> nodes_;
  mutable StringMap<Fabric> by_label_;
  std::optional<int32_t> lowest_tier_;
  // The lowest tier of each name.
  StringMap<int32_t> named_tiers_;
  std::vector<std::pair<api::Ref, api::HyperNodeStatus>> statuses_;
};

}  // namespace berth::core
