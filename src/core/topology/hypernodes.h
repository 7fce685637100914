#pragma once

#include <string>
#include <vector>

#include "core/topology/fabric.h"
#include "core/topology/patterns.h"
#include "k8s/api/cluster.h"
#include "k8s/api/topology.h"

namespace berth::core {

struct ResolvedHyperNode {
  Domain domain;
  // The first thing that is wrong with it, or empty.
  std::string problem;
};

// Kept from one resolution to the next.
struct MemberPatterns {
  PatternSet of_nodes;
  PatternSet of_hypernodes;
};

// Finds the nodes under each HyperNode, and returns them in the order of `hypernodes`. `nodes` are by rank, and so by
// name. A member that makes no sense is passed over, and the rest stands. A member must be of a lower tier than its
// parent, which rules out cycles.
std::vector<ResolvedHyperNode> ResolveHyperNodes(const StringMap<api::HyperNode>& hypernodes,
                                                 const std::vector<const api::Node*>& nodes, MemberPatterns& patterns);

}  // namespace berth::core
