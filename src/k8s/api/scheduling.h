#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "k8s/api/meta.h"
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

// Volcano's.
struct PodGroup {
  Meta meta;
  PodGroupSpec spec;
  PodGroupStatus status;
};

// The PodGroup of scheduling.x-k8s.io. Its spec has only min_member and min_resources.
struct CoschedulingGroup {
  Meta meta;
  PodGroupSpec spec;
  PodGroupStatus status;
};

}  // namespace berth::api
