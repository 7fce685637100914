#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "core/eviction/victim_rules.h"

namespace berth::core {

// What each queue has that might be evicted, listed once for all the plans of a round. The cost is that to a claimant
// at no distance. A list may still have pods that have since gone, or that may not go yet.
class VictimIndex {
 public:
  VictimIndex(Ledger& ledger, Instant now) : ledger_(ledger), now_(now) {}

  struct List {
    std::shared_ptr<std::vector<Candidate>> pods;
    // When the first of those that were left out will have run for long enough.
    std::optional<Instant> next_due;
    // How many pods the queue had running when it was made.
    size_t running = 0;
    bool sorted = false;
  };

  // The queue's own pods that have run for `span` and hold the key, or if that is invalid, any accelerator or device.
  // In no order.
  const List& Of(const Queue& queue, ResourceId key, Duration span = {}) { return ListOf(queue, key, span); }
  // The same, the least cost first.
  const List& InOrder(const Queue& queue, ResourceId key, Duration span = {});

 private:
  List& ListOf(const Queue& queue, ResourceId key, Duration span);

  Ledger& ledger_;
  Instant now_;
  std::map<std::tuple<QueueId, ResourceId, Duration>, List> lists_;
};

}  // namespace berth::core
