#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "core/eviction/victim_rules.h"

namespace berth::core {

// What each queue has that might be evicted, listed once for all the plans of a round. The cost is that to a claimant
// at no distance. A list may still have pods that have since gone, or that may not go yet.
class VictimIndex {
 public:
  VictimIndex(Ledger& ledger, Instant now) : ledger_(ledger), now_(now) {}

  // The queue's own pods that hold the key, or if that is invalid, any accelerator or device. In no order.
  const std::vector<Candidate>& Of(const Queue& queue, ResourceId key) { return *ListOf(queue, key).pods; }
  // The same, the least cost first.
  std::shared_ptr<const std::vector<Candidate>> InOrder(const Queue& queue, ResourceId key);

 private:
  struct List {
    std::shared_ptr<std::vector<Candidate>> pods;
    // How many pods the queue had running when it was made.
    size_t running = 0;
    bool sorted = false;
  };

  List& ListOf(const Queue& queue, ResourceId key);

  Ledger& ledger_;
  Instant now_;
  std::map<std::pair<QueueId, ResourceId>, List> lists_;
};

}  // namespace berth::core
