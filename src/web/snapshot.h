#pragma once

#include <cstdint>
#include <deque>

#include "base/time.h"
#include "core/engine/effects.h"
#include "core/engine/overview.h"
#include "web/history.h"

namespace berth::web {

struct PastEviction {
  Instant at;
  core::Eviction eviction;
  bool report_only = false;
};

// All that the dashboard and the gauges show, at one moment.
struct Snapshot {
  enum class Role : uint8_t { kStandby, kLeader, kShadow };

  Instant at;
  Role role = Role::kStandby;
  // Every list is in. If not, `overview` is empty.
  bool ready = false;
  // The pods that are placed and not yet bound.
  size_t backlog = 0;
  core::Overview overview;
  // The latest first.
  std::deque<PastEviction> evictions;
  History::Samples history;
};

}  // namespace berth::web
