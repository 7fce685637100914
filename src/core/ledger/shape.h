#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bitset.h"
#include "core/constraints/neighbour_profile.h"
#include "core/numa/ask.h"
#include "core/quota/queue.h"
#include "k8s/api/pod.h"
#include "k8s/api/scheduling.h"
#include "model/devices/inventory.h"

namespace berth::core {

// Where a pod could run, whatever else runs there. Shared by all the pods that ask the same.
struct FeasibleNodes {
  struct Key {
    api::NodeRules rules;
    api::NodeGroupRules node_groups;
    // Of the claims that are yet to be allocated.
    std::vector<devices::DemandPtr> demands;
    bool accelerated = false;
    // It asks for accelerators as an extended resource.
    bool requests_accelerators = false;
    bool daemon = false;

    auto operator<=>(const Key&) const = default;
  };

  // Nodes that the pod likes equally well.
  struct Tier {
    int64_t preference = 0;
    Bitset nodes;
  };

  // A node on which `demands` could not be met, and why. It holds until a device there is released.
  struct Miss {
    uint64_t stamp = 0;
    uint32_t cause = 0;
  };

  const Key& key;
  // The same but for selectors that single out devices, such as by UUID. Null if there are none.
  std::shared_ptr<FeasibleNodes> broader;

  // What follows is a cache for one epoch of the ledger, indexed by node rank.
  uint64_t epoch = 0;
  Bitset nodes;
  // The best first.
  std::vector<Tier> tiers;
  // How many free devices, in thousandths, a node must have for `demands`. Zero where counting them tells nothing.
  int64_t least_stock = 0;
  // The premium models that it has not asked for by label.
  std::vector<std::string> withheld;
  // By Node::model, what `demands` take of such a node's accelerators. Absent where no such node is allowed.
  std::vector<std::optional<devices::Portion>> portions;
  // How many nodes are ruled out, by cause.
  StringMap<size_t> refusals;
  std::vector<Miss> misses;
  std::vector<std::string> miss_causes;
};

// All that placement and quota read of a pod, apart from its volumes and named claims.
struct Shape {
  struct Key {
    // Of a node.
    Amounts requests;
    // Those, and what its claims are likely to be charged.
    Amounts nominal;
    // The requests that a DeviceClass serves on nodes that do not list them.
    std::vector<ResourceId> served;
    // A device plugin's and DRA devices alike, in thousandths.
    int64_t accelerators = 0;
    // Null unless the pod waited when it was last read.
    std::shared_ptr<FeasibleNodes> feasible;
    // Null unless it waits, and has neighbour rules or has been refused by another pod's.
    std::shared_ptr<NeighbourProfile> neighbours;
    bool pinned = false;
    bool never_preempts = false;
    bool has_cooldown = false;
    std::optional<Duration> run_limit;
    NumaAsk numa;
    // The uid of the ComputeDomain that one of its claims comes from, or empty.
    std::string compute_domain;

    auto operator<=>(const Key&) const = default;
  };

  const Key& key;
  // Greater for a shape that is made later.
  uint64_t serial = 0;
};

}  // namespace berth::core
