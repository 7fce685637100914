#include "scheduler/web/monitor.h"

#include <utility>

namespace berth::web {
namespace {

constexpr auto kFreshFor = std::chrono::seconds(2);
// Prometheus gives up after ten.
constexpr auto kLongestLook = std::chrono::seconds(5);

}  // namespace

void Monitor::Tick(Instant now, scheduler::Scheduler* scheduler) {
  if (scheduler != nullptr && scheduler->ready() && history_.Due(now)) history_.Add(now, scheduler->Queues());
  std::unique_lock lock(mutex_);
  if (!wanted_) return;
  lock.unlock();
  auto fresh = std::make_shared<const Snapshot>(Take(now, scheduler));
  lock.lock();
  latest_.swap(fresh);
  taken_ = Clock::now();
  wanted_ = false;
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

void Monitor::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  answered_.notify_all();
}

Snapshot Monitor::Take(Instant now, scheduler::Scheduler* scheduler) const {
  Snapshot snapshot{.at = now, .evictions = evictions_, .history = history_.samples()};
  if (scheduler == nullptr) return snapshot;
  snapshot.role = scheduler->shadow() ? Snapshot::Role::kShadow : Snapshot::Role::kLeader;
  snapshot.ready = scheduler->ready();
  snapshot.backlog = scheduler->backlog();
  if (snapshot.ready) snapshot.overview = scheduler->Overview();
  return snapshot;
}

}  // namespace berth::web
