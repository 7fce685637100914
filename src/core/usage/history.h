#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/string_map.h"
#include "base/time.h"

namespace berth::core {

// What happened before the engine started.
struct Past {
  struct Use {
    std::string queue;
    std::string user;
    double gpu_seconds = 0;
    Instant at;
  };
  // A finished job.
  struct Run {
    std::string user;
    int64_t gpus = 0;
    Duration length{};
  };

  std::vector<Use> use;
  // The oldest first.
  std::vector<Run> runs;
};

// GPU time that decays, and the GPUs held now.
class Meter {
 public:
  // `gpus` is in thousandths.
  void Hold(int64_t gpus, Instant now, Duration half_life);
  void Add(double gpu_seconds, Instant at, Duration half_life);

  [[nodiscard]] int64_t held() const { return held_; }
  // How many GPUs, held steadily for ever, would have left the same decayed usage.
  [[nodiscard]] double Average(Instant now, Duration half_life) const;

 private:
  int64_t held_ = 0;
  double average_ = 0;
  Instant at_;
};

// Recent usage by queue and user, and how long each user's jobs have run.
class History {
 public:
  void SetHalfLife(Duration half_life) { half_life_ = half_life; }
  void Recall(const Past& past);

  // Changes by so many thousandths what the user holds in the queue.
  void Hold(std::string_view queue, std::string_view user, int64_t gpus, Instant now);
  void NoteRun(std::string_view user, int64_t gpus, Duration length);
  // Drops the users who hold nothing and whose usage has decayed away.
  void Forget(Instant now);

  // In thousandths.
  [[nodiscard]] int64_t Held(std::string_view queue, std::string_view user) const;
  // Each as Meter::Average.
  [[nodiscard]] double RecentGpus(std::string_view queue, std::string_view user, Instant now) const;
  [[nodiscard]] double RecentGpus(std::string_view queue, Instant now) const;
  // The geometric mean of the user's last runs at about that size, or else at any. Nothing if none has finished.
  [[nodiscard]] std::optional<Duration> ExpectedLength(std::string_view user, int64_t gpus) const;

 private:
  struct QueueUse {
    Meter total;
    StringMap<Meter> users;
  };
  // The logarithms of lengths in seconds, the newest last.
  using Lengths = std::deque<double>;
  struct Runs {
    std::map<int, Lengths> by_size;
    Lengths all;
    uint64_t last = 0;
  };

  [[nodiscard]] const Meter* MeterOf(std::string_view queue, std::string_view user) const;

  Duration half_life_ = std::chrono::days(7);
  StringMap<QueueUse> queues_;
  StringMap<Runs> runs_;
  uint64_t runs_noted_ = 0;
};

}  // namespace berth::core
