#pragma once

#include <cstdint>
#include <string>

#include "k8s/api/cluster.h"
#include "k8s/api/pod.h"
#include "k8s/api/scheduling.h"

namespace berth::core {

// Why a pod with these rules may not run on the node (a cordon, a taint, the selector or required affinity), as text
// that reads on from "3 nodes: ". Empty if it may.
std::string NodeRefusal(const api::NodeRules& rules, const api::Node& node);
// The same for a queue's node groups.
std::string NodeRefusal(const api::NodeGroupRules& rules, const api::Node& node);

// Two parts of NodeRefusal. Whether the node meets both the selector and the required affinity.
bool Selects(const api::NodeRules& rules, const api::Node& node);
// The node's first NoSchedule or NoExecute taint that is not tolerated, or null.
const api::Taint* BarringTaint(const api::NodeRules& rules, const api::Node& node);

// Higher is better: the weights of the preferred terms met, less a penalty for each PreferNoSchedule taint that is not
// tolerated.
int64_t NodePreference(const api::NodeRules& rules, const api::Node& node);
int64_t NodePreference(const api::NodeGroupRules& rules, const api::Node& node);

}  // namespace berth::core
