#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "k8s/api/meta.h"
#include "k8s/api/selectors.h"

namespace berth::api {

struct Node {
  Meta meta;
  bool unschedulable = false;
  std::vector<Taint> taints;
  // The capacity, if the node states nothing allocatable.
  ResourceList allocatable;
};

struct Namespace {
  // Its labels always include kubernetes.io/metadata.name.
  Meta meta;
};

struct PriorityClass {
  Meta meta;
  int32_t value = 0;
  bool global_default = false;
  bool never_preempts = false;
};

// Read by `plan` alone: an API server copies these into each pod.
struct RuntimeClass {
  Meta meta;
  ResourceList overhead;
  Labels node_selector;
  std::vector<Toleration> tolerations;
};

struct DisruptionBudget {
  Meta meta;
  // An absent selector matches no pod.
  std::optional<LabelSelector> selector;
  // Each a number or a percentage, or empty.
  std::string min_available;
  std::string max_unavailable;
  // Absent until the disruption controller has seen the budget's current generation.
  std::optional<int32_t> disruptions_allowed;
  // Pods that `disruptions_allowed` already accounts for.
  std::vector<std::string> disrupted_pods;
};

// A ReplicaSet, StatefulSet, DaemonSet or batch Job, whose annotations can make a gang of its pods.
struct Workload {
  Meta meta;
  std::string kind;
};

}  // namespace berth::api
