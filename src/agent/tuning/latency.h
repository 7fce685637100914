#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "agent/tuning/system.h"
#include "base/cpu_set.h"
#include "base/result.h"

namespace berth::agent {

// In microseconds, over all the CPUs that were measured.
struct Latencies {
  // The number of samples at each latency. The last may stand for all greater ones.
  std::map<int64_t, int64_t> samples;
  int64_t most = 0;
};

// Runs `tool`, which is "cyclictest" or "oslat", on `cpus`. It keeps its own bookkeeping on `spare_cpu`.
Result<Latencies> MeasureLatency(const System& system, const std::string& tool, const CpuSet& cpus, int spare_cpu,
                                 Duration span);

// Reads what either tool prints.
Result<Latencies> ParseLatencies(std::string_view printed);

// Bars on a logarithmic scale, with a line after the last that is within `limit`.
std::string DrawHistogram(const Latencies& latencies, int64_t limit);

}  // namespace berth::agent
