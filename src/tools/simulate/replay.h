#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "core/engine/policy.h"
#include "tools/simulate/trace.h"

namespace berth::simulate {

inline constexpr std::string_view kCompleted = "Completed";
inline constexpr std::string_view kStillRunning = "Running";
inline constexpr std::string_view kNodeFailed = "NodeFailed";
// Once nothing is left to arrive or to end, the engine's timers get this long to change something.
inline constexpr Duration kLastChance = std::chrono::days(1);

// The pods of one job that started together and ended together.
struct Run {
  struct Seat {
    std::string node;
    double gpus = 0;
  };

  // An index into the trace's jobs.
  size_t job = 0;
  Duration start{};
  Duration end{};
  // kCompleted, kStillRunning, kNodeFailed, or the reason for its eviction.
  std::string outcome;
  // If it was cut short: its start-up, and the time since its last checkpoint.
  Duration lost{};
  // If it was not: its start-up.
  Duration startup{};
  std::vector<Seat> seats;

  [[nodiscard]] bool evicted() const {
    return outcome != kCompleted && outcome != kStillRunning && outcome != kNodeFailed;
  }
  [[nodiscard]] double gpus() const {
    double sum = 0;
    for (const Seat& seat : seats) sum += seat.gpus;
    return sum;
  }
};

// A time during which an unfinished job had no pod running.
struct Wait {
  size_t job = 0;
  Duration start{};
  Duration end{};
};

// A job was stopped by the fault of a node.
struct Interruption {
  size_t job = 0;
  Duration at{};
  // Absent if it never had a node again.
  std::optional<Duration> restart;
  double gpus = 0;
  // Its queue held no more than it deserved, this job included.
  bool within_share = false;
};

// When the engine expected a job to start for the first time.
struct Estimate {
  Duration start{};
  std::string kind;
};

// Everything that happened in a replay. Times count from its start.
struct History {
  // By start, then job.
  std::vector<Run> runs;
  std::vector<Wait> waits;
  // Why each job that still waited at the end did.
  std::map<size_t, std::string> stuck;
  // How many jobs did all their work, and how many times a node went down.
  size_t finished = 0;
  size_t faults = 0;
  std::vector<Interruption> interruptions;
  // The first that was seen for each job. Absent unless they were asked for.
  std::optional<std::map<size_t, Estimate>> estimates;
  // When the last thing happened.
  Duration end{};
};

struct ReplayOptions {
  core::Policy policy;
  // How often a running pod saves its work. With zero it never does.
  Duration checkpoint = std::chrono::minutes(30);
  // How long each run holds its GPUs before it does any work.
  Duration startup{};
  // Whether to note the engine's estimates of starts, which takes time.
  bool estimates = false;
  // These bound its memory: the pods that wait or run at one time, and the evictions of pods in all.
  size_t most_pods = 500'000;
  size_t most_evictions = 2'000'000;
  // Told, often, what fraction of the jobs has finished.
  std::function<void(double)> progress;
};

// Plays the trace to an engine on a virtual clock, until nothing more can happen. An evicted pod is made again at once,
// and resumes from its last checkpoint. So does every pod of a job that loses a node. Equal inputs give equal
// histories. Fails if it passes a bound of the options.
Result<History> Replay(const Trace& trace, const ReplayOptions& options);

}  // namespace berth::simulate
