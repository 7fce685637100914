#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/engine/gang/gang_info.h"
#include "core/ledger/ledger.h"

// What a queued gang's next step takes, whether its pods exist or are only described.
namespace berth::core {

struct Ask {
  Amounts amounts;
  // In thousandths.
  int64_t gpus = 0;
  // The longest that its pods run, if each has a limit, and whether that is their own word and not their queue's.
  std::optional<Duration> limit;
  bool declared = false;
};

Ask NextAsk(Ledger& ledger, const GangInfo& gang);

// For how long it ran before it was interrupted, rounded down so that gangs can be alike in it.
Duration RoughTimeRun(const GangInfo& gang);

// Pods of that step that are alike.
struct PodKind {
  int64_t count = 0;
  std::shared_ptr<FeasibleNodes> feasible;
  // Of each.
  Quantity gpus;
  Quantity cpu;
  Quantity memory;
};

std::vector<PodKind> KindsOfPods(Ledger& ledger, const GangInfo& gang);

}  // namespace berth::core
