#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "core/ledger/ledger.h"

namespace berth::core {

// What a pod is sure to be charged under the GPU keys, wherever it goes. A pod that can only have H100s counts under
// "gpu/h100" while it waits. One that takes any model counts under "gpu/all" alone, until it is placed.
class GpuEstimator {
 public:
  // `where.demands` are the pod's claims. Empty if no queue states a GPU key.
  Amounts Least(Ledger& ledger, FeasibleNodes::Key where, const Amounts& requests);

 private:
  uint64_t epoch_ = 0;
  std::map<std::pair<FeasibleNodes::Key, Amounts>, Amounts> known_;
};

}  // namespace berth::core
