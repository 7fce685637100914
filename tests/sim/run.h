#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "sim/invariants.h"
#include "sim/sabotage.h"
#include "sim/scene.h"

namespace berth::sim {

struct RunOptions {
  const Sabotage* sabotage = nullptr;
  // If set, gets a line for every request, change, watch event, fault and line of berth's log.
  std::string* trace = nullptr;
};

// Runs the real scheduler and its controllers through the world and the faults that the seed gives, and then lets
// things come to rest. Equal arguments give equal runs. Adds what happened to `tally`.
Verdict RunSeed(uint64_t seed, const RunOptions& options, Tally& tally);

// Sends what berth logs to the trace of the run under way, or nowhere. Call it once, first.
void DivertLog();

}  // namespace berth::sim
