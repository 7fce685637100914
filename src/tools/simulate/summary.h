#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "tools/simulate/replay.h"

namespace berth::simulate {

// From arrival to first start, in seconds, over the jobs that started.
struct WaitFigures {
  size_t jobs = 0;
  double mean = 0;
  double median = 0;
  double p99 = 0;
  double worst = 0;
};

struct SizeClass {
  std::string_view name;
  int64_t least_gpus = 0;
};

inline constexpr auto kSizeClasses =
    std::to_array<SizeClass>({{"up to 1", 0}, {"2 to 7", 2}, {"8 to 31", 8}, {"32 or more", 32}});

struct QueueFigures {
  // Zero if it states none.
  double deserved = 0;
  // The mean over the window, in GPUs.
  double allocated = 0;
  size_t evictions = 0;
  WaitFigures wait;
};

struct Summary {
  // What `capacity` and every other amount counts: "GPU", or "CPU" in a cluster without accelerators.
  std::string unit;
  double capacity = 0;
  // Allocation is measured from the start to here: the last arrival of an excerpt, or else the end.
  Duration window{};

  size_t jobs = 0;
  size_t evictions = 0;
  WaitFigures wait;
  // With the waits after evictions too, in seconds.
  double mean_total_wait = 0;
  // The part of the window in which some job waited.
  Duration queued{};
  // Fractions of the capacity. If no job waited, the second is 1.
  double allocated = 0;
  double allocated_while_queued = 1;
  // The fraction of all allocated time that had to be run again.
  double lost_to_eviction = 0;

  std::array<WaitFigures, kSizeClasses.size()> by_size;
  StringMap<QueueFigures> queues;
};

Summary Summarise(const Trace& trace, const History& history);

// CSV with a row for each run of each job, and one for each job that was left waiting.
std::string TimelineCsv(const Trace& trace, const History& history);

}  // namespace berth::simulate
