#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/bitset.h"

namespace berth::core {

// Nodes that are close to each other.
struct Domain {
  // Lower is closer.
  int32_t tier = 0;
  std::string name;
  // By rank.
  Bitset nodes;
};

// The domains of one kind of interconnect. They need not form a tree.
class Fabric {
 public:
  Fabric() = default;
  // Leaves out the empty ones.
  Fabric(std::vector<Domain> domains, size_t nodes);

  // Both by tier, then name.
  [[nodiscard]] const std::vector<Domain>& all() const { return all_; }
  // Those that have every one of these nodes.
  [[nodiscard]] std::vector<const Domain*> Holding(const std::vector<size_t>& ranks) const;

  // Whether another domain of at most that tier has all of its nodes and comes after it.
  [[nodiscard]] bool IsInner(const Domain& domain, int32_t highest_tier) const;
  // The domains of the highest tier below `tier` that has any among these nodes.
  [[nodiscard]] std::vector<const Domain*> Below(int32_t tier, const Bitset& nodes) const;

 private:
  std::vector<Domain> all_;
  // For each node, its domains' places in `all_`.
  std::vector<std::vector<uint32_t>> of_node_;
};

}  // namespace berth::core
