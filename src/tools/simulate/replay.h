#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "core/engine/policy.h"
#include "tools/simulate/trace.h"

namespace berth::simulate {

inline constexpr std::string_view kCompleted = "Completed";
inline constexpr std::string_view kStillRunning = "Running";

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
  // kCompleted, kStillRunning, or the reason for its eviction.
  std::string outcome;
  // The time since its last checkpoint, if it was evicted.
  Duration lost{};
  std::vector<Seat> seats;

  [[nodiscard]] bool evicted() const { return outcome != kCompleted && outcome != kStillRunning; }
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

// Everything that happened in a replay. Times count from its start.
struct History {
  // By start, then job.
  std::vector<Run> runs;
  std::vector<Wait> waits;
  // Why each job that still waited at the end did.
  std::map<size_t, std::string> stuck;
  // When the last thing happened.
  Duration end{};
};

struct ReplayOptions {
  core::Policy policy;
  // How often a running pod saves its work. With zero it never does.
  Duration checkpoint = std::chrono::minutes(30);
  // These bound its memory: the pods that wait or run at one time, and the evictions of pods in all.
  size_t most_pods = 500'000;
  size_t most_evictions = 2'000'000;
  // Told, often, what fraction of the jobs has finished.
  std::function<void(double)> progress;
};

// Plays the trace to an engine on a virtual clock, until nothing more can happen. Pods start and stop in no time. An
// evicted pod is made again at once, and resumes from its last checkpoint. Equal inputs give equal histories.
// Fails if it passes a bound of the options.
Result<History> Replay(const Trace& trace, const ReplayOptions& options);

}  // namespace berth::simulate
