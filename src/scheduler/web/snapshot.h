#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/time.h"
#include "core/engine/job_view.h"
#include "core/engine/overview.h"
#include "scheduler/web/eviction_log.h"
#include "scheduler/web/history.h"
#include "scheduler/web/weeks.h"

namespace berth::web {

// All that the dashboard and the gauges show, at one moment.
struct Snapshot {
  enum class Role : uint8_t { kStandby, kLeader, kShadow };

  Instant at;
  Role role = Role::kStandby;
  // Every list is in. If not, `overview` is empty.
  bool ready = false;
  // Why it is out of touch with the API server. Empty if it is not.
  std::string trouble;
  // The pods that are placed and not yet bound.
  size_t backlog = 0;
  core::Overview overview;

  // Whether it has the rest, which only the page needs.
  bool detailed = false;
  std::vector<core::JobView> jobs;
  EvictionLog evictions;
  History::Samples history;
  Weeks weeks;
};

}  // namespace berth::web
