#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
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
    // It ran for much longer than it had declared.
    bool overran = false;
  };

  std::vector<Use> use;
  // The oldest first.
  std::vector<Run> runs;
};

Instant StartOfMonth(Instant time);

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

// What a user runs in a queue, or has been promised there.
struct Granted {
  // In thousandths.
  int64_t gpus = 0;
  int64_t gangs = 0;

  bool operator==(const Granted&) const = default;
};

// Recent usage by queue and user, and how long each user's jobs have run.
class History {
 public:
  void SetHalfLife(Duration half_life) { half_life_ = half_life; }
  void Recall(const Past& past);

  // Changes by so many thousandths what the user holds in the queue.
  void Hold(std::string_view queue, std::string_view user, int64_t gpus, Instant now);
  // Likewise for what has been granted to the user, whether or not its pods run yet.
  void Grant(std::string_view queue, std::string_view user, const Granted& change);
  void NoteRun(const Past::Run& run);
  // Drops the users who hold nothing and whose usage has decayed away.
  void Forget(Instant now);
  // Drops the queues that are gone, and in which nothing is held.
  void ForgetQueues(const std::function<bool(std::string_view)>& exists);

  [[nodiscard]] Granted GrantedTo(std::string_view queue, std::string_view user) const;
  // In thousandths.
  [[nodiscard]] int64_t Held(std::string_view queue) const;
  // In the calendar month, by UTC.
  [[nodiscard]] double GpuHoursThisMonth(std::string_view queue, Instant now) const;
  // Each as Meter::Average.
  [[nodiscard]] double RecentGpus(std::string_view queue, std::string_view user, Instant now) const;
  [[nodiscard]] double RecentGpus(std::string_view queue, Instant now) const;
  // The geometric mean of the user's last runs at about that size, or else at any, among those that lasted for more
  // than `beyond`. Nothing if none has finished. The empty user stands for all.
  [[nodiscard]] std::optional<Duration> ExpectedLength(std::string_view user, int64_t gpus, Duration beyond = {}) const;
  // Whether none of the user's last runs outlasted its declaration.
  [[nodiscard]] bool KeepsWord(std::string_view user) const;
  [[nodiscard]] bool knows_runs() const { return !runs_.empty(); }

 private:
  struct UserUse {
    Meter meter;
    Granted granted;
  };
  struct QueueUse {
    // The GPU seconds of `now`'s month.
    [[nodiscard]] double ThisMonth(Instant now) const;
    void Count(Instant now);

    Meter total;
    StringMap<UserUse> users;
    // As of `counted_at`.
    double this_month = 0;
    Instant counted_at;
  };
  // The logarithms of lengths in seconds, the newest last.
  using Lengths = std::vector<double>;
  struct Runs {
    std::map<int, Lengths> by_size;
    Lengths all;
    uint64_t last = 0;
    // How many more runs it takes to make up for the last one that overran.
    size_t on_probation = 0;
  };

  [[nodiscard]] const UserUse* UseOf(std::string_view queue, std::string_view user) const;

  Duration half_life_ = std::chrono::days(7);
  StringMap<QueueUse> queues_;
  StringMap<Runs> runs_;
  uint64_t runs_noted_ = 0;
};

}  // namespace berth::core
