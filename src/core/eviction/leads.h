#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/eviction/victim_rules.h"

namespace berth::core {

// Finds the nodes on which room might be made for one pod, from candidates that are shown to it in any order. It only
// counts accelerators, and looks at no node that has neither a candidate nor anything that is leaving.
class LeadFinder {
 public:
  LeadFinder(Ledger& ledger, const Pod& pod);

  // Whether some node has the pod's accelerators with no more than what is leaving gone.
  [[nodiscard]] bool any_roomy() const { return roomy_.Next(0) != Bitset::kEnd; }
  // With `roomy_only`, it counts only on such a node.
  void Add(const Candidate& candidate, int32_t distance, bool roomy_only);
  [[nodiscard]] std::vector<Lead> Leads() const;

 private:
  struct Sum {
    Lead lead;
    int64_t accelerators = 0;
  };

  Sum& SumOn(size_t rank, const Cost& cost);

  const NodeIndex& index_;
  const Bitset& allowed_;
  int64_t needed_;
  Bitset roomy_;
  std::vector<Sum> sums_;
  // By rank, its place in `sums_` counted from 1.
  std::vector<uint32_t> places_;
};

}  // namespace berth::core
