#include "scheduler/web/monitor.h"

#include <utility>

namespace berth::web {
namespace {

constexpr auto kFreshFor = std::chrono::seconds(2);
// Prometheus gives up after ten.
constexpr auto kLongestLook = std::chrono::seconds(5);
// Usage is written about that often.
constexpr auto kWeeksFreshFor = std::chrono::minutes(1);

}  // namespace

void Monitor::Tick(Instant now, scheduler::Scheduler* scheduler, const std::string& lease_trouble) {
  if (scheduler != nullptr && scheduler->ready() && history_.Due(now)) history_.Add(now, scheduler->Queues());
  std::unique_lock lock(mutex_);
  if (!wanted_ && !details_wanted_) return;
  const bool detailed = details_wanted_;
  lock.unlock();
  Snapshot snapshot = Take(now, scheduler, detailed);
  if (!lease_trouble.empty()) snapshot.trouble = "It cannot use its Lease: " + lease_trouble;
  auto fresh = std::make_shared<const Snapshot>(std::move(snapshot));
  lock.lock();
  latest_.swap(fresh);
  taken_ = Clock::now();
  wanted_ = false;
  if (detailed) details_wanted_ = false;
  lock.unlock();
  answered_.notify_all();
}

std::shared_ptr<const Snapshot> Monitor::Look() {
  std::unique_lock lock(mutex_);
  if (latest_ && Clock::now() - taken_ < kFreshFor) return latest_;
  wanted_ = true;
  answered_.wait_for(lock, kLongestLook, [this] { return !wanted_ || closed_; });
  return latest_;
}

std::shared_ptr<const Snapshot> Monitor::LookClosely() {
  std::unique_lock lock(mutex_);
  const auto fresh = [this] { return latest_ && latest_->detailed && Clock::now() - taken_ < kFreshFor; };
  if (fresh()) return latest_;
  details_wanted_ = true;
  answered_.wait_for(lock, kLongestLook, [this] { return !details_wanted_ || closed_; });
  return fresh() ? latest_ : nullptr;
}

void Monitor::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  answered_.notify_all();
}

Snapshot Monitor::Take(Instant now, scheduler::Scheduler* scheduler, bool detailed) {
  Snapshot snapshot{.at = now, .detailed = detailed};
  if (detailed) {
    snapshot.evictions = evictions_;
    snapshot.history = history_.samples();
  }
  if (scheduler == nullptr) return snapshot;
  snapshot.role = scheduler->shadow() ? Snapshot::Role::kShadow : Snapshot::Role::kLeader;
  snapshot.ready = scheduler->ready();
  snapshot.backlog = scheduler->backlog();
  if (!snapshot.ready) return snapshot;
  if (!scheduler->current()) snapshot.trouble = "Its watches are broken.";
  snapshot.overview = scheduler->Overview();
  if (!detailed) return snapshot;
  snapshot.jobs = scheduler->Jobs();
  if (!weeks_at_ || weeks_.queues.empty() || std::chrono::abs(now - *weeks_at_) >= kWeeksFreshFor) {
    weeks_ = WeeksIn(scheduler->usage_records(), now);
    weeks_at_ = now;
  }
  snapshot.weeks = weeks_;
  return snapshot;
}

}  // namespace berth::web
