#pragma once

#include <cstdint>

#include "base/time.h"
#include "core/engine/overview.h"
#include "scheduler/web/eviction_log.h"
#include "scheduler/web/history.h"

namespace berth::web {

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
  EvictionLog evictions;
  History::Samples history;
};

}  // namespace berth::web
