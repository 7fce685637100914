#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <unordered_map>

#include "k8s/client/loop.h"
#include "k8s/client/timers.h"

namespace berth::kube {

// The real loop, on epoll. Making one has the process ignore SIGPIPE. Not thread-safe.
class EventLoop final : public Loop {
 public:
  struct Readiness {
    bool read = false;
    bool write = false;
  };

  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop() override;

  [[nodiscard]] Instant Now() const override;
  [[nodiscard]] Duration Elapsed() const override;
  Duration Jitter(Duration limit) override;
  Handle After(Duration delay, Task task) override;

  // Calls `ready` whenever the socket or pipe is ready in a wanted way; a failed or closed one counts as ready.
  // Watching `fd` again replaces the earlier watch. Drop the handle before closing `fd`.
  Handle WatchFile(int fd, Readiness wanted, std::function<void(Readiness)> ready);
  // Calls `task` from the loop after SIGTERM or SIGINT, which do not end the process while the handle lives. No
  // signal is blocked, so child processes are unaffected. One such handle may exist in a process at a time.
  Handle OnTermination(Task task);

  // Runs until a callback calls Stop. It can be run again afterwards.
  void Run();
  void Stop() { stopped_ = true; }
  // Runs until `done`, which is asked before each wait.
  void RunUntil(const std::function<bool()>& done);

 private:
  struct File {
    uint32_t serial = 0;
    std::shared_ptr<std::function<void(Readiness)>> ready;
  };

  void Turn();

  int epoll_;
  bool stopped_ = false;
  uint32_t serial_ = 0;
  std::minstd_rand random_;
  std::unordered_map<int, File> files_;
  Timers timers_;
};

}  // namespace berth::kube
