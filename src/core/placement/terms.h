#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/ledger/records.h"
#include "core/placement/strategy.h"

namespace berth::core {

class Packer;

// What is kept on nodes for some gangs without being charged to anyone.
struct ReservedRoom {
  struct OnNode {
    Totals requests;
    std::vector<std::shared_ptr<const api::Allocation>> allocations;
    // The first of them.
    std::string gang;
  };

  std::map<NodeId, OnNode> nodes;
  // Differs for any two that differ.
  uint64_t serial = 0;
};

// What bookings mean for one gang, by rank.
struct BookedNodes {
  // The nodes that it may use, in the order in which it does.
  Bitset first;
  Bitset unbooked;
  Bitset last;
  // The others, why, and when the first of them is free again.
  Bitset closed;
  std::string cause;
  Instant until;
  uint64_t serial = 0;
};

// The terms on which pods are placed.
struct Terms {
  enum class Quota : uint8_t {
    kEnforced,
    // For a plan that evicts: the caller answers for the ceilings. Devices are still chosen to suit those that no
    // eviction can relieve, which are the ones below `relieved`.
    kDeferred,
    kIgnored,
  };

  State state = State::kAssumed;
  Quota quota = Quota::kEnforced;
  const Queue* relieved = nullptr;
  // A pod's devices may use this fraction of the quota that is left: one part in so many.
  int32_t quota_parts = 1;
  // Room to keep out of. May be null.
  const ReservedRoom* reserved = nullptr;
  // May be null.
  const BookedNodes* booked = nullptr;
  // By rank, nodes to leave out. May be null.
  const Bitset* excluded = nullptr;
  // By rank, the nodes to keep within: for any pod, and for those of each ComputeDomain. Either may be null.
  const Bitset* within = nullptr;
  const StringMap<Bitset>* cliques = nullptr;
  // Whether a refusal needs its message, which costs a look at every node.
  bool explain = false;
  bool exclusive_accelerators = false;
  Strategy strategy = Strategy::kBestFit;
  // Needed for Strategy::kPack.
  Packer* packer = nullptr;
  int64_t search_budget = 0;
  // Counts the engine's decisions, to tell which of two came first.
  uint64_t moment = 0;

  // Nothing if the pod may go anywhere.
  [[nodiscard]] std::optional<Bitset> FenceFor(const Shape& shape) const {
    const Bitset* clique = cliques != nullptr ? Find(*cliques, shape.key.compute_domain) : nullptr;
    if (clique == nullptr && within == nullptr) return std::nullopt;
    Bitset fence = clique != nullptr ? *clique : *within;
    if (within != nullptr) fence &= *within;
    return fence;
  }
  // The quota is put off for as long as the pods' start is.
  [[nodiscard]] NumaHorizon horizon() const {
    if (quota == Quota::kEnforced) return NumaHorizon::kNow;
    return quota == Quota::kDeferred ? NumaHorizon::kSoon : NumaHorizon::kEventually;
  }
  [[nodiscard]] bool IsBooked(const Node& node) const { return booked != nullptr && booked->closed.Test(node.rank); }
  [[nodiscard]] const ReservedRoom::OnNode* ReservedOn(const Node& node) const {
    return reserved != nullptr ? Find(reserved->nodes, node.id) : nullptr;
  }
};

}  // namespace berth::core
