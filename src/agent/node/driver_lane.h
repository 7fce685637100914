#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <thread>
#include <utility>

#include "base/result.h"
#include "k8s/client/loop.h"
#include "k8s/runtime/waiting.h"

namespace berth::agent {

// Calls NVIDIA's driver away from the loop, since a call to a hung GPU may never return. It makes one call at a time,
// so a hung GPU costs one thread a lane.
class DriverLane {
 public:
  // `work` may outlive everything, so it must own all that it uses. Fails at once while an earlier call is running.
  // After `limit` it fails too, and the call goes on.
  template <typename T>
  live::Task<Result<T>> Run(kube::Loop& loop, Duration limit, std::function<Result<T>()> work) {
    if (busy()) co_return Fail("an earlier call to NVIDIA's driver has not returned");
    const Duration start = since_ = loop.Elapsed();
    std::future<Result<T>> result = Begin(std::move(work));
    Duration pause = std::chrono::milliseconds(1);
    while (result.wait_for(Duration::zero()) != std::future_status::ready) {
      if (loop.Elapsed() - start >= limit) co_return Fail("NVIDIA's driver did not answer in " + FormatDuration(limit));
      co_await live::Sleep(&loop, pause);
      pause = std::min(2 * pause, kLongestPause);
    }
    co_return result.get();
  }

  [[nodiscard]] bool busy() const { return *busy_; }
  [[nodiscard]] bool IsOverdue(const kube::Loop& loop, Duration limit) const {
    return busy() && loop.Elapsed() - since_ >= limit;
  }

 private:
  static constexpr Duration kLongestPause = std::chrono::milliseconds(50);

  template <typename T>
  std::future<T> Begin(std::function<T()> work) {
    std::promise<T> promise;
    std::future<T> future = promise.get_future();
    *busy_ = true;
    std::thread([busy = busy_, work = std::move(work), promise = std::move(promise)]() mutable {
      T result = work();
      *busy = false;
      promise.set_value(std::move(result));
    }).detach();
    return future;
  }

  std::shared_ptr<std::atomic<bool>> busy_ = std::make_shared<std::atomic<bool>>(false);
  Duration since_{};
};

}  // namespace berth::agent
