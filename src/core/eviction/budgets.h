#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "core/ledger/ledger.h"
#include "k8s/api/cluster.h"

namespace berth::core {

bool Covers(const api::DisruptionBudget& budget, const api::Pod& pod);

// The PodDisruptionBudgets, less the evictions that they do not show yet.
class Budgets {
 public:
  struct Budget {
    api::DisruptionBudget object;
    // Pods evicted since the status was written.
    std::set<std::string> unseen;
  };

  void Put(api::DisruptionBudget object);
  void Erase(const api::Meta& meta);
  void NoteEviction(const api::Pod& pod);
  // The pod has gone, or its eviction failed.
  void ForgetEviction(const api::Pod& pod);

  // Whether it has been put before with the same selector.
  [[nodiscard]] bool Knows(const api::DisruptionBudget& object) const;
  [[nodiscard]] std::vector<const Budget*> Covering(const api::Pod& pod) const;
  // How many more pods may be evicted. A budget without a status, as in a manifest, is worked out from its spec.
  [[nodiscard]] static int64_t Allowance(const Budget& budget, const Ledger& ledger);

 private:
  // By namespace, then by name.
  StringMap<StringMap<Budget>> budgets_;
};

}  // namespace berth::core
