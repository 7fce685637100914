#pragma once

#include <cstdint>
#include <string>

#include "core/ledger/ledger.h"

namespace berth::core {

// Finds the quotas on something that no node has. Such a key is most often misspelt, and then bounds nothing.
class IdleQuotas {
 public:
  explicit IdleQuotas(Ledger& ledger) : ledger_(ledger) {}

  // Empty if the queue has none, or the cluster has no nodes yet.
  std::string WarningFor(const Queue& queue);

 private:
  bool AnyNodeHas(const std::string& name);

  Ledger& ledger_;
  uint64_t epoch_ = 0;
  StringMap<bool> known_;
};

}  // namespace berth::core
