#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "scheduler/scheduler.h"
#include "scheduler/web/snapshot.h"

namespace berth::web {

// Carries the scheduler's state from its loop to the threads that serve it. A snapshot costs in proportion to the
// cluster, so it is taken only when someone asks, and then serves everyone for two seconds.
class Monitor {
 public:
  // From the loop, several times a second. `scheduler` is null on a standby. `lease_trouble` is the elector's.
  void Tick(Instant now, scheduler::Scheduler* scheduler, const std::string& lease_trouble = {});
  // From the loop.
  EvictionLog& evictions() { return evictions_; }

  // From any other thread. If the loop does not answer within a few seconds, gives the last snapshot, which may be
  // null.
  std::shared_ptr<const Snapshot> Look();
  // The same with the details. Null if the loop does not answer, so that old news never passes for fresh.
  std::shared_ptr<const Snapshot> LookClosely();
  // The loop has ended, so nobody is to wait for it.
  void Close();

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] Snapshot Take(Instant now, scheduler::Scheduler* scheduler, bool detailed);

  History history_;
  EvictionLog evictions_;
  Weeks weeks_;
  std::optional<Instant> weeks_at_;

  // Guards the rest.
  std::mutex mutex_;
  std::condition_variable answered_;
  bool wanted_ = false;
  bool details_wanted_ = false;
  bool closed_ = false;
  std::shared_ptr<const Snapshot> latest_;
  Clock::time_point taken_;
};

}  // namespace berth::web
