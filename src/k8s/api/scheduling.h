#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "k8s/api/meta.h"
#include "k8s/api/pod.h"
#include "k8s/api/selectors.h"

namespace berth::api {

struct QueueStatus {
  std::string state;
  int32_t pending = 0;
  int32_t inqueue = 0;
  int32_t running = 0;
  int32_t unknown = 0;
  int32_t completed = 0;
  ResourceList allocated;

  auto operator<=>(const QueueStatus&) const = default;
};

// Values of the node label volcano.sh/nodegroup-name.
struct NodeGroupRules {
  std::vector<std::string> required;
  std::vector<std::string> preferred;
  std::vector<std::string> forbidden;
  std::vector<std::string> avoided;

  auto operator<=>(const NodeGroupRules&) const = default;
};

struct QueueSpec {
  // Empty means root.
  std::string parent;
  // spec.dra is merged into these three, as "deviceclass/C" and "DIM.deviceclass/C".
  ResourceList capability;
  ResourceList deserved;
  ResourceList guarantee;
  int32_t weight = 1;
  int32_t priority = 0;
  bool reclaimable = true;
  // dequeueStrategy: a blocked head blocks the queue.
  bool fifo = false;
  NodeGroupRules node_groups;
  // What is wrong with the spec, naming the field: say, two spellings of a key with different values.
  std::string problem;

  auto operator<=>(const QueueSpec&) const = default;
};

struct Queue {
  Meta meta;
  QueueSpec spec;
  QueueStatus status;
};

struct NetworkTopology {
  bool hard = true;
  std::optional<int32_t> highest_tier;
  std::string highest_tier_name;
  // If not empty, the domains are the values of this node label, and tiers play no part.
  std::string node_label;

  auto operator<=>(const NetworkTopology&) const = default;
};

struct SubGroupPolicy {
  std::string name;
  LabelSelector selector;
  std::vector<std::string> match_label_keys;
  int32_t size = 1;
  int32_t min_sub_groups = 0;
  std::optional<NetworkTopology> topology;

  auto operator<=>(const SubGroupPolicy&) const = default;
};

struct PodGroupSpec {
  int32_t min_member = 0;
  StringMap<int32_t> min_task_member;
  // Empty if not given.
  std::string queue;
  std::string priority_class;
  ResourceList min_resources;
  std::vector<SubGroupPolicy> sub_groups;
  std::optional<NetworkTopology> topology;

  // Volcano's API has none of the rest.
  std::optional<int32_t> priority;
  bool never_preempts = false;
  // If one of its pods is evicted, all are.
  bool disrupted_together = false;
  // Members that have an equal entry share one claim.
  std::vector<PodClaim> claims;
  // Why its pods must wait: it asks for something that berth cannot do.
  std::string problem;

  auto operator<=>(const PodGroupSpec&) const = default;
};

struct PodGroupStatus {
  std::string phase;
  int32_t running = 0;
  int32_t succeeded = 0;
  int32_t failed = 0;
  std::vector<Condition> conditions;

  auto operator<=>(const PodGroupStatus&) const = default;
};

// An object that stands for a gang: Volcano's PodGroup, or what an adapter has made of another API's.
struct PodGroup {
  Meta meta;
  PodGroupSpec spec;
  // In its own API's words.
  PodGroupStatus status;
  // Of the other API, and empty for Volcano's. A constant.
  std::string_view api_version;

  [[nodiscard]] bool foreign() const { return !api_version.empty(); }
};

}  // namespace berth::api
