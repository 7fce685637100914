#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "core/placement/strategy.h"
#include "k8s/api/selectors.h"

namespace berth::core {

// The operator's choices. docs/configuration.md describes each.
struct Policy {
  enum class Reclaim : uint8_t { kOnDemand, kStrict, kOff };
  enum class Eviction : uint8_t { kOn, kReportOnly, kPaused };
  // kProportion ignores spec.deserved, and shares everything by weight.
  enum class QuotaModel : uint8_t { kCapacity, kProportion };
  enum class AcceleratorNodes : uint8_t { kLast, kExclusive, kOpen };
  using Placement = Strategy;
  enum class Order : uint8_t { kFair, kSubmission };

  // Nodes with one value of the label are one domain of the network.
  struct NetworkTier {
    std::string name;
    std::string node_label;

    bool operator==(const NetworkTier&) const = default;
  };

  std::vector<std::string> scheduler_names = {"berth", "volcano"};
  // Pods are placed on, and evicted from, these nodes only.
  api::LabelSelector node_pool;
  Reclaim reclaim = Reclaim::kOnDemand;
  bool preemption = true;
  Eviction eviction = Eviction::kOn;
  std::optional<int64_t> max_evicted_devices_per_minute;
  QuotaModel quota_model = QuotaModel::kCapacity;
  AcceleratorNodes accelerator_nodes = AcceleratorNodes::kLast;
  Placement placement = Placement::kPack;
  std::vector<std::string> premium_models;
  // From tier 1 up.
  std::vector<NetworkTier> network_tiers;
  // How long a gang may stay below its minimum before the rest of it is evicted.
  Duration broken_gang_timeout = std::chrono::minutes(5);
  // How long a gang waits before it reserves room against its equals.
  Duration reserve_after = std::chrono::minutes(10);
  // Nodes are added for pods that wait, so admission goes by quota alone.
  bool cluster_autoscaler = false;
  // How long an admitted job may go without a running pod.
  Duration admission_timeout = std::chrono::minutes(10);
  // How long a borrower's protection or grace period may keep a queue from its stated share. Nothing for no limit.
  std::optional<Duration> max_reclaim_delay = std::chrono::minutes(10);
  Order order = Order::kFair;
  Duration usage_half_life = std::chrono::days(7);
  // How long a borrower runs before another borrower may have its GPUs. Nothing for never.
  std::optional<Duration> rebalance_after = std::chrono::hours(4);
  // How long a job runs before it yields to much shorter ones. Nothing for never.
  std::optional<Duration> yield_after;
  // How long before a booking its nodes take only work that ends in time or borrows.
  Duration drain_ahead = std::chrono::days(1);
  // How long a device may take to meet its binding conditions, or a volume to be bound.
  Duration binding_timeout = std::chrono::minutes(10);
  // Steps of search for one pod's devices on one node, and for the arrangement of one gang.
  int64_t search_budget = 100'000;

  bool operator==(const Policy&) const = default;
};

}  // namespace berth::core
