#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "k8s/api/meta.h"
#include "k8s/api/selectors.h"

namespace berth::api {

struct HostPort {
  std::string ip = "0.0.0.0";
  std::string protocol = "TCP";
  int32_t port = 0;

  auto operator<=>(const HostPort&) const = default;
};

struct Container {
  enum class Role : uint8_t { kInit, kSidecar, kMain };

  std::string name;
  Role role = Role::kMain;
  // With limits standing in for missing requests. During a resize, the greater of what is asked and what is in use.
  ResourceList requests;

  auto operator<=>(const Container&) const = default;
};

struct PreferredNodeTerm {
  int32_t weight = 0;
  NodeSelectorTerm term;

  auto operator<=>(const PreferredNodeTerm&) const = default;
};

// What a pod asks of a node by itself, whatever else runs there.
struct NodeRules {
  Labels selector;
  std::optional<NodeSelector> required;
  std::vector<PreferredNodeTerm> preferred;
  std::vector<Toleration> tolerations;
  // What the node must have among its declared features.
  std::vector<std::string> features;

  auto operator<=>(const NodeRules&) const = default;
};

// matchLabelKeys and mismatchLabelKeys are already merged into `selector`. An absent selector matches no pod.
struct PodAffinityTerm {
  std::optional<LabelSelector> selector;
  // The pod's own, if the term names none and has no namespace selector.
  std::vector<std::string> namespaces;
  std::optional<LabelSelector> namespace_selector;
  std::string topology_key;
  // Zero for a required term.
  int32_t weight = 0;

  auto operator<=>(const PodAffinityTerm&) const = default;
};

// matchLabelKeys are already merged into `selector`.
struct SpreadConstraint {
  std::optional<LabelSelector> selector;
  std::string topology_key;
  int32_t max_skew = 1;
  int32_t min_domains = 1;
  // DoNotSchedule, as opposed to ScheduleAnyway.
  bool hard = true;
  bool honor_node_affinity = true;
  bool honor_node_taints = false;

  auto operator<=>(const SpreadConstraint&) const = default;
};

// What a pod asks of the pods around it.
struct NeighbourRules {
  // Of main and sidecar containers.
  std::vector<HostPort> host_ports;
  std::vector<PodAffinityTerm> affinity;
  std::vector<PodAffinityTerm> anti_affinity;
  std::vector<SpreadConstraint> spread;

  auto operator<=>(const NeighbourRules&) const = default;
};

// Only the volumes that bear on placement.
struct PodVolume {
  enum class Source : uint8_t { kClaim, kEphemeralClaim, kInlineDisk };

  Source source = Source::kClaim;
  // The PersistentVolumeClaim's name, or an identity that is equal for two mounts of one inline disk.
  std::string name;
  // Of an inline disk: the volume's field, such as "iscsi".
  std::string disk_type;
  bool read_only = false;

  auto operator<=>(const PodVolume&) const = default;
};

// An entry of spec.resourceClaims, joined with its entry in status.resourceClaimStatuses.
struct PodClaim {
  std::string name;
  std::string template_name;
  // Empty until a claim has been made from the template.
  std::string claim_name;
  // The status says that no claim is needed.
  bool skipped = false;

  auto operator<=>(const PodClaim&) const = default;
};

struct PodSpec {
  std::string scheduler_name = "default-scheduler";
  std::string node_name;
  std::string priority_class;
  // Absent only in a manifest that has not passed through an API server.
  std::optional<int32_t> priority;
  bool never_preempts = false;
  std::optional<Duration> active_deadline;
  Duration grace_period = std::chrono::seconds(30);
  std::vector<std::string> gates;
  // spec.schedulingGroup.podGroupName.
  std::string scheduling_group;
  // In the order of the spec, init containers and sidecars first.
  std::vector<Container> containers;
  // Its class is Guaranteed by its containers' own limits, so a kubelet may pin its CPUs and memory.
  bool guaranteed = false;
  ResourceList pod_requests;
  ResourceList overhead;
  std::string runtime_class;
  NodeRules node_rules;
  NeighbourRules neighbour_rules;
  std::vector<PodVolume> volumes;
  std::vector<PodClaim> claims;
  // Hard constraints that berth does not understand, each as its field and value.
  std::vector<std::string> unsupported;

  auto operator<=>(const PodSpec&) const = default;
};

struct Pod {
  enum class Phase : uint8_t { kPending, kRunning, kSucceeded, kFailed };

  Meta meta;
  PodSpec spec;
  Phase phase = Phase::kPending;
  // Why it failed, such as "TopologyAffinityError". Empty unless it has.
  std::string failure_reason;
  bool ready = false;
  std::optional<Instant> started;
  // The PodScheduled condition.
  std::optional<Condition> scheduled;
  // The claim that serves its extended resources, if any.
  std::string extended_claim;
  // Where its scheduler means to put it, once pods that it evicted are gone.
  std::string nominated_node;
  // The uids of the pods that own it, as a Spark driver owns its executors. It is deleted with them.
  std::vector<std::string> owning_pods;

  [[nodiscard]] bool finished() const { return phase == Phase::kSucceeded || phase == Phase::kFailed; }
};

}  // namespace berth::api
