#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "k8s/api/meta.h"
#include "k8s/api/selectors.h"

namespace berth::api {

// Selects by exactly one of `name`, `pattern` and `labels`.
struct HyperNodeMember {
  enum class Type : uint8_t { kNode, kHyperNode };

  Type type = Type::kNode;
  std::string name;
  std::string pattern;
  std::optional<LabelSelector> labels;

  auto operator<=>(const HyperNodeMember&) const = default;
};

struct HyperNodeSpec {
  // Lower is closer.
  int32_t tier = 0;
  std::string tier_name;
  // A member that makes no sense keeps its place, and selects nothing.
  std::vector<HyperNodeMember> members;
  // The first thing that is wrong with the spec, naming the field.
  std::string problem;

  auto operator<=>(const HyperNodeSpec&) const = default;
};

struct HyperNodeStatus {
  std::optional<int64_t> node_count;
  // The message of the condition Valid, if that is false.
  std::string problem;

  auto operator<=>(const HyperNodeStatus&) const = default;
};

// Volcano's: nodes that are close in the network.
struct HyperNode {
  Meta meta;
  HyperNodeSpec spec;
  HyperNodeStatus status;
};

// One NUMA node. The lists have the same keys.
struct NumaZone {
  std::string name;
  ResourceList capacity;
  ResourceList allocatable;
  ResourceList available;

  auto operator<=>(const NumaZone&) const = default;
};

// What a node's kubelet does about NUMA, and what it has left.
struct NumaReport {
  enum class Policy : uint8_t { kNone, kBestEffort, kRestricted, kSingleNumaNode };

  Policy policy = Policy::kNone;
  // As opposed to the scope "container".
  bool pod_scope = false;
  // In the kubelet's order. Resources that it is known not to pin are left out.
  std::vector<NumaZone> zones;
  // Differs between reports that cover different pods. May be empty.
  std::string fingerprint;

  auto operator<=>(const NumaReport&) const = default;
};

// Named as its node is.
struct NodeResourceTopology {
  Meta meta;
  NumaReport report;
};

// NVIDIA's: pods that share GPU memory over NVLink.
struct ComputeDomain {
  Meta meta;
  // The ResourceClaimTemplate through which pods join it.
  std::string claim_template;
};

}  // namespace berth::api
