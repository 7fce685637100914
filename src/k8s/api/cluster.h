#pragma once

#include <any>
#include <cstdint>
#include <memory>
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
  std::vector<std::string> declared_features;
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

// What makes pods: a ReplicaSet, StatefulSet, DaemonSet or batch Job, whose annotations can make a gang of them, or an
// object of a kind that an adapter reads.
struct Workload {
  Meta meta;
  std::string kind;
  // Of a batch Job: how many pods it runs at once, or 1 once it has begun to finish. Zero if that is not known.
  int32_t parallelism = 0;
  // What the adapter has read of it, for that adapter alone.
  std::shared_ptr<const std::any> detail;
};

}  // namespace berth::api
