#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/placement/scope.h"
#include "core/placement/terms.h"

namespace berth::core {

// Measures domains by how many pods like a scope's yardstick they have room for. It only counts resources and devices,
// so it may promise too much but never too little. It sees the ledger as that was when a node was first measured.
class DomainGauge {
 public:
  struct Reading {
    const Domain* domain = nullptr;
    int64_t pods = 0;
    // Of those, on nodes that are not used last for their accelerators.
    int64_t plain_pods = 0;
    // In thousandths. It tells domains apart for pods that share devices.
    int64_t free_accelerators = 0;
  };

  DomainGauge(Ledger& ledger, const Terms& terms, const Scope& scope);

  // The scope's choices that have any node for the yardstick, the best first: the lowest tier, then the tightest that
  // has room for all that are wanted, then the roomiest. Pods without accelerators take accelerator nodes last.
  std::vector<Reading> Rank();
  // For how many it would have room if these nodes were empty.
  [[nodiscard]] int64_t Capacity(const Domain& domain, const Bitset& emptied) const;
  // Those of the nodes that lie in as few domains below `tier` as have room for the scope's pods.
  Bitset Narrow(int32_t tier, const Bitset& nodes) { return Cover(tier, nodes, std::max<int64_t>(scope_.least, 1)); }
  // Those of the nodes that have no room for the yardstick.
  [[nodiscard]] Bitset Unsuited(const Bitset& nodes) const;

 private:
  [[nodiscard]] int64_t PodsOn(const Node& node, bool empty) const;
  Reading Read(const Domain& domain, const Bitset& among);
  Bitset Cover(int32_t tier, const Bitset& nodes, int64_t pods);

  Ledger& ledger_;
  const Scope& scope_;
  const Shape& shape_;
  Bitset allowed_;
  // Those of them that are not ruled out by a count of their free accelerators.
  Bitset roomy_;
  int64_t least_stock_ = 0;
  // By rank, or -1.
  std::vector<int32_t> measured_;
};

}  // namespace berth::core
