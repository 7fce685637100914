#pragma once

#include <optional>
#include <vector>

#include "base/string_map.h"
#include "model/usage/record.h"

namespace berth::web {

// Each queue's GPU time against its fair share, for the last few weeks. A week begins on Monday, in UTC.
struct Weeks {
  static constexpr int kMost = 8;

  struct Use {
    double gpu_hours = 0;
    std::optional<double> fair_gpu_hours;
  };

  // The oldest first, from the first with any usage.
  std::vector<usage::Date> mondays;
  // One for each of those.
  StringMap<std::vector<Use>> queues;
};

Weeks WeeksIn(const usage::Records& records, Instant now);

}  // namespace berth::web
