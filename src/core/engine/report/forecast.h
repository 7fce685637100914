#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/engine/actions/context.h"

namespace berth::core {

// Plays the queues forward, as if nothing else arrived and only pods that have been warned were evicted. Each gang in
// turn takes the GPUs, CPU, memory, quota and user's allowance that are free soonest, and keeps them for as long as it
// is expected to run. A gang is left out if its start hangs on a job whose length is unknown, if it could start now or
// never, or if the bound on work is reached first.
std::vector<std::pair<GangInfo*, StartEstimate>> Forecast(Context& context);

// For a gang with a nomination: when the notice of the last pod in its way ends. Nothing if none has notice.
std::optional<StartEstimate> EndOfNotices(Context& context, const GangInfo& gang);

// A job that has not been submitted.
struct Newcomer {
  Queue* queue = nullptr;
  Amounts amounts;
  // Their feasible nodes must be surveyed. No two of its pods share a node.
  std::vector<PodKind> kinds;
  const BookedNodes* booked = nullptr;
  std::string user;
  // Its pods may not be evicted.
  bool pinned = false;
};

// When it would start in the same play, as the last of its queue. Nothing if that cannot be told.
std::optional<Instant> ForecastFor(Context& context, const Newcomer& newcomer);

}  // namespace berth::core
