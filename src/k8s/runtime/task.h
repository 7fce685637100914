#pragma once

#include <coroutine>
#include <cstddef>
#include <exception>
#include <list>
#include <optional>
#include <utility>

// Coroutines, so that a sequence of writes reads as a sequence. They run on the loop's one thread, and destroying one
// cancels whatever it waits for. g++ 12 destroys a braced temporary or a lambda inside a co_await expression twice, so
// give those a name first.
namespace berth::live {

// NOLINTBEGIN(readability-identifier-naming,readability-convert-member-functions-to-static): the language's protocol.

template <typename T>
struct TaskResult {
  void return_value(T result) { value.emplace(std::move(result)); }
  T Take() { return *std::move(value); }

  std::optional<T> value;
};

template <>
struct TaskResult<void> {
  void return_void() {}
  void Take() {}
};

// Work that begins when it is awaited, or given to a TaskSet.
template <typename T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : TaskResult<T> {
    struct Return : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().caller;
      }
    };

    Task get_return_object() { return Task(std::coroutine_handle<promise_type>::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    Return final_suspend() noexcept { return {}; }
    void unhandled_exception() { std::terminate(); }

    std::coroutine_handle<> caller;
  };

  Task(Task&& other) noexcept : frame_(std::exchange(other.frame_, nullptr)) {}
  Task& operator=(Task&&) = delete;
  ~Task() {
    if (frame_) frame_.destroy();
  }

  [[nodiscard]] bool await_ready() const { return false; }
  std::coroutine_handle<> await_suspend(std::coroutine_handle<> caller) {
    frame_.promise().caller = caller;
    return frame_;
  }
  T await_resume() { return frame_.promise().Take(); }

 private:
  explicit Task(std::coroutine_handle<promise_type> frame) : frame_(frame) {}

  std::coroutine_handle<promise_type> frame_;
};

// Wakes the one task that waits for it. It fires once, before or after the wait begins.
class Signal {
 public:
  struct Waiting {
    [[nodiscard]] bool await_ready() const { return signal->fired_; }
    void await_suspend(std::coroutine_handle<> waiter) const { signal->waiter_ = waiter; }
    void await_resume() const {}

    Signal* signal;
  };

  Waiting Wait() { return {this}; }
  // The task runs before this returns, and may destroy the signal.
  void Fire() {
    fired_ = true;
    if (waiter_) std::exchange(waiter_, nullptr).resume();
  }

 private:
  bool fired_ = false;
  std::coroutine_handle<> waiter_;
};

// Owns tasks that run side by side. Those that are unfinished end with it.
class TaskSet {
 public:
  TaskSet() = default;
  TaskSet(const TaskSet&) = delete;
  TaskSet& operator=(const TaskSet&) = delete;
  ~TaskSet() {
    for (const std::coroutine_handle<> frame : frames_) frame.destroy();
  }

  // Runs `task` up to its first wait.
  void Start(Task<> task) {
    const auto place = frames_.emplace(frames_.end());
    *place = Own(std::move(task), place).frame;
    place->resume();
  }
  [[nodiscard]] size_t size() const { return frames_.size(); }
  [[nodiscard]] bool empty() const { return frames_.empty(); }

 private:
  using Frames = std::list<std::coroutine_handle<>>;

  struct Owner {
    struct promise_type {
      Owner get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
      std::suspend_always initial_suspend() { return {}; }
      std::suspend_never final_suspend() noexcept { return {}; }
      void return_void() {}
      void unhandled_exception() { std::terminate(); }
    };

    std::coroutine_handle<> frame;
  };

  Owner Own(Task<> task, Frames::iterator place) {
    co_await task;
    frames_.erase(place);
  }

  Frames frames_;
};

// NOLINTEND(readability-identifier-naming,readability-convert-member-functions-to-static)

}  // namespace berth::live
