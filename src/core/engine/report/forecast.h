#pragma once

#include <utility>
#include <vector>

#include "core/engine/actions/context.h"

namespace berth::core {

// Plays the queues forward, as if nothing else arrived and nobody were evicted. Each gang in turn takes the GPUs, CPU,
// memory and quota that are free soonest, and keeps them for as long as it is expected to run. A gang is left out if
// its start hangs on a job whose length is unknown, if it could start now, or if the bound on work is reached first.
std::vector<std::pair<GangInfo*, StartEstimate>> Forecast(Context& context);

// A job that has not been submitted.
struct Newcomer {
  Queue* queue = nullptr;
  Amounts amounts;
  // Their feasible nodes must be surveyed. No two of its pods share a node.
  std::vector<PodKind> kinds;
  const BookedNodes* booked = nullptr;
};

// When it would start in the same play, as the last of its queue. Nothing if that cannot be told.
std::optional<Instant> ForecastFor(Context& context, const Newcomer& newcomer);

}  // namespace berth::core
