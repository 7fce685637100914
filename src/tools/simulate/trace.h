#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/string_map.h"
#include "base/time.h"
#include "k8s/api/object.h"

namespace berth::simulate {

// The latest arrival and the longest duration, about 126 years: room for Unix times, and for the sum of two
// million.
inline constexpr int64_t kMaxTraceSeconds = 4'000'000'000;

// What arrives at one time and is accounted for as one: a gang, or a pod without one.
struct Job {
  std::string name;
  std::string queue;
  // Empty if the trace does not say.
  std::string user;
  // From the start of the replay.
  Duration arrival{};
  // How long each of its pods must run. The engine is never told. Absent for a job that does not end.
  std::optional<Duration> duration;
  // What it asks for, in whole GPUs.
  int64_t gpus = 0;
  // It ran before the replay began, so its wait is not known.
  bool began_before = false;
  // Its pods, and the group and claims that come and go with them. Made on arrival, to keep a long trace small.
  std::function<std::vector<api::Object>()> objects;
};

// A node goes down, or comes back.
struct FaultEvent {
  // Negative if that was before the replay began.
  Duration at{};
  // An index into the trace's cluster.
  size_t node = 0;
  bool begins = true;
};

// A cluster and the work that comes to it.
struct Trace {
  // What the engine's clock shows at the start.
  Instant origin = std::chrono::sys_days(std::chrono::year(2030) / 1 / 1);
  // Every object that is there from the start, and belongs to no job.
  std::vector<api::Object> cluster;
  // The queue that a node belongs to under static partitions.
  StringMap<std::string> owners;
  std::vector<Job> jobs;
  // In order of time. Absent if no faults were asked for.
  std::optional<std::vector<FaultEvent>> faults;
  // It is cut out of a longer history, so the cluster's draining after the last arrival says nothing.
  bool excerpt = false;
  std::vector<std::string> warnings;
};

inline Duration FromSeconds(double seconds) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}
inline double ToSeconds(Duration span) { return std::chrono::duration<double>(span).count(); }

}  // namespace berth::simulate
