#pragma once

#include <functional>
#include <utility>

#include "base/time.h"

namespace berth::kube {

// Owns something pending, such as a timer or a request. Destroying or overwriting the handle cancels it, and its
// callbacks never run afterwards. That is safe at any time, from within those callbacks too, as long as the loop or
// transport that gave the handle still exists.
class [[nodiscard]] Handle {
 public:
  Handle() = default;
  explicit Handle(std::function<void()> cancel) : cancel_(std::move(cancel)) {}
  Handle(Handle&& other) noexcept : cancel_(std::exchange(other.cancel_, nullptr)) {}
  Handle& operator=(Handle&& other) noexcept {
    const Handle replaced(std::exchange(cancel_, std::exchange(other.cancel_, nullptr)));
    return *this;
  }
  ~Handle() { Cancel(); }

  void Cancel() {
    if (const auto cancel = std::exchange(cancel_, nullptr)) cancel();
  }
  // Lets it run to its end without an owner.
  void Detach() { cancel_ = nullptr; }

 private:
  std::function<void()> cancel_;
};

// Time and chance for single-threaded state machines. EventLoop is the real one, FakeLoop the one for tests.
class Loop {
 public:
  using Task = std::function<void()>;

  virtual ~Loop() = default;

  // The wall clock, for timestamps. It can jump.
  [[nodiscard]] virtual Instant Now() const = 0;
  // Time since an arbitrary start. It never jumps, and goes on while the process or the machine is suspended.
  [[nodiscard]] virtual Duration Elapsed() const = 0;
  // A random duration from zero to `limit`, for spreading retries.
  virtual Duration Jitter(Duration limit) = 0;

  // Runs `task` once, and never from within this call. Tasks that are due together run in the order of their making.
  virtual Handle After(Duration delay, Task task) = 0;
  // Runs `task` once the input at hand is dealt with, which makes it the place to act on a batch of events.
  Handle Post(Task task) { return After(Duration::zero(), std::move(task)); }
};

}  // namespace berth::kube
