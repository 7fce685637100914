#pragma once

#include <compare>
#include <cstdint>
#include <string>

#include "base/bitset.h"
#include "k8s/api/pod.h"

namespace berth::core {

// All that the rules between pods read of a pod. Pods with one profile get the same verdict on every node.
struct NeighbourProfile {
  struct Key {
    std::string ns;
    // Only those that some rule selects by.
    api::Labels labels;
    api::NeighbourRules rules;
    // Only if it spreads, since they decide which domains count.
    api::NodeRules node_rules;

    auto operator<=>(const Key&) const = default;
  };

  const Key& key;

  // What follows is a cache of the nodes that have refused it, so that replicas do not each try all of those again.
  uint64_t epoch = 0;
  // By rank, the nodes that are not known to refuse it.
  Bitset open;
  bool any_refused = false;
  // The Check that it was last brought up to date with, and the length of the journal then.
  uint64_t state = 0;
  uint64_t terms = 0;
  uint64_t changes = 0;
  // How often every node has been opened again.
  uint64_t resets = 0;

  // Whether the arrival of another pod can make a node suit it.
  [[nodiscard]] bool gains_from_arrivals() const { return !key.rules.affinity.empty() || !key.rules.spread.empty(); }
};

}  // namespace berth::core
