#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "model/usage/record.h"
#include "model/usage/stay.h"

// Counts what pods have held into the next version of a namespace's record. Only time after the record's `until` is
// counted, so the same pods may be offered again after a crash or a lost reply.
namespace berth::usage {

// A day's further rows are summed under kOthers.
inline constexpr size_t kMostRowsADay = 300;
inline constexpr size_t kMostListedJobs = 600;
inline constexpr size_t kMostListedPods = 3000;
// How far back a namespace's first record goes.
inline constexpr std::chrono::days kFirstReach{31};
// A pod that was deleted while nobody watched is counted for half of that gap, and this long at most.
inline constexpr Duration kLongestGuess = std::chrono::hours(1);

// Whether a job that holds nothing now may yet run.
enum class Prospect : uint8_t {
  kGone,
  // It has no pod, but its PodGroup exists.
  kIdle,
  kWaiting,
};

struct Present {
  Instant now;
  // Asked only about jobs that have a group.
  std::function<Prospect(const Job&)> prospect;
  // By queue, in thousandths of a GPU. A queue that does not exist has none.
  StringMap<int64_t> fair_shares;
};

struct Step {
  Record record;
  // What is new in it: this time, and so many of its last finished jobs.
  std::map<std::pair<Date, Payer>, GpuMicroseconds> added;
  size_t finished = 0;
  // The stays to forget once it is stored.
  std::vector<std::string> counted;
};

// Works in slices. Between them, stays may begin and end after `until`, and none may be removed.
class Advance {
 public:
  // `last` has the number 0 if the namespace has no record. `stays` must have every pod that still exists, and gain
  // what only `last` knows of them.
  Advance(const Record& last, Stays& stays, Present present);

  // Short of the present if there is too much for one write.
  [[nodiscard]] Instant until() const { return step_.record.until; }
  // Counts about so many stays. False once there are no more.
  bool Continue(size_t stays);
  // Counts the rest. Call it once.
  Step Finish();

 private:
  // A stay's part in the size and the length of its job.
  struct Piece {
    Instant start;
    Instant end;
    int64_t gpus = 0;
    Outcome outcome = Outcome::kCompleted;
  };
  struct Track {
    Job job;
    std::vector<Piece> pieces;
    Gpus models;
    bool running = false;
    // It is known already, or has lost a pod, so its stays alone would not describe it later.
    bool has_past = false;
  };

  [[nodiscard]] bool IsCounted(const Stays::value_type& entry) const;
  void ChooseHorizon();
  void CountSharers(std::vector<const Stays::value_type*>& sharers);
  void Charge(const Stay& stay, Instant from, Instant to);
  void AddToJob(const Stays::value_type& entry, bool adds_gpus);
  static void Measure(Track& track);
  [[nodiscard]] bool IsOver(const Track& track) const;

  Stays& stays_;
  Stays::const_iterator next_;
  Present present_;
  Instant from_;
  bool was_abridged_;
  // The stays that the last record lists.
  StringTable<bool> listed_;
  StringMap<Track> tracks_;
  size_t pods_listed_ = 0;
  Step step_;
};

}  // namespace berth::usage
