#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tools/simulate/replay.h"

namespace berth::simulate {

// In seconds. A job that still waits at the end counts as waiting until kLastChance after that.
struct WaitFigures {
  size_t jobs = 0;
  size_t started = 0;
  size_t left_waiting = 0;
  // From arrival to first start.
  double mean = 0;
  double median = 0;
  double p99 = 0;
  double worst = 0;
  // With the waits after evictions and faults too.
  double mean_total = 0;
  double worst_total = 0;
};

struct SizeClass {
  std::string_view name;
  int64_t least_gpus = 0;
};

inline constexpr auto kSizeClasses =
    std::to_array<SizeClass>({{"up to 1", 0}, {"2 to 7", 2}, {"8 to 31", 8}, {"32 or more", 32}});

struct LengthClass {
  std::string_view name;
  int64_t least_seconds = 0;
};

inline constexpr auto kLengthClasses = std::to_array<LengthClass>(
    {{"under 10 min", 0}, {"10 min to 1 h", 600}, {"1 h to 1 d", 3600}, {"1 d or more", 86'400}});

// From a fault until a job that it stopped has its nodes again, in seconds. One that never does counts as above.
struct RestartFigures {
  size_t interruptions = 0;
  size_t within_a_minute = 0;
  size_t never = 0;
  double mean = 0;
  double median = 0;
  double p99 = 0;
  double worst = 0;
};

struct FaultFigures {
  // The fraction of all allocated time that had to be run again.
  double lost = 0;
  RestartFigures all;
  RestartFigures within_share;
};

// How far first starts were from their first estimates, in seconds.
struct ErrorFigures {
  size_t jobs = 0;
  double median = 0;
  double p90 = 0;
  // Positive if jobs started later than they were told.
  double mean_lateness = 0;
  // Of the same jobs, to judge the error by.
  double median_wait = 0;
};

struct EstimateFigures {
  // The jobs that did not start at once.
  size_t waited = 0;
  ErrorFigures all;
  StringMap<ErrorFigures> by_kind;
};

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

  size_t evictions = 0;
  // Of any one job.
  size_t most_evictions = 0;
  WaitFigures wait;
  // The part of the window in which some job waited.
  Duration queued{};
  // Fractions of the capacity. If no job waited, the second is 1.
  double allocated = 0;
  double allocated_while_queued = 1;
  // The fraction of all allocated time that had to be run again.
  double lost_to_eviction = 0;
  // The fraction that went into work that was kept, of all allocated time and of what jobs missed after faults.
  double goodput = 0;

  std::array<WaitFigures, kSizeClasses.size()> by_size;
  StringMap<QueueFigures> queues;
  std::array<WaitFigures, kLengthClasses.size()> by_length;
  StringMap<WaitFigures> by_user;
  // Each is there if the replay was asked for it.
  std::optional<FaultFigures> faults;
  std::optional<EstimateFigures> estimates;
};

Summary Summarise(const Trace& trace, const History& history);

// CSV with a row for each run of each job, and one for each job that was left waiting.
std::string TimelineCsv(const Trace& trace, const History& history);

}  // namespace berth::simulate
