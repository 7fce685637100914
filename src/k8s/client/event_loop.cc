#include "k8s/client/event_loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <span>

#include "base/check.h"

namespace berth::kube {
namespace {

// epoll's own timeout stands still while the machine sleeps, so it is never trusted for long.
constexpr Duration kLongestWait = std::chrono::seconds(5);

std::atomic<int> termination_fd = -1;

void NoteTermination(int /*signal*/) {
  const int saved = errno;
  eventfd_write(termination_fd, 1);
  errno = saved;
}

struct sigaction ReplaceAction(int signal, const struct sigaction& action) {
  struct sigaction before{};
  sigaction(signal, &action, &before);
  return before;
}

}  // namespace

EventLoop::EventLoop() : epoll_(epoll_create1(EPOLL_CLOEXEC)), random_(std::random_device()()) {
  Check(epoll_ >= 0, "an epoll instance can be made");
  (void)std::signal(SIGPIPE, SIG_IGN);
}

EventLoop::~EventLoop() { close(epoll_); }

Instant EventLoop::Now() const { return std::chrono::floor<Duration>(std::chrono::system_clock::now()); }

Duration EventLoop::Elapsed() const {
  timespec time{};
  clock_gettime(CLOCK_BOOTTIME, &time);
  return std::chrono::floor<Duration>(std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec));
}

Duration EventLoop::Jitter(Duration limit) {
  return Duration(std::uniform_int_distribution<Duration::rep>(0, limit.count())(random_));
}

Handle EventLoop::After(Duration delay, Task task) {
  return timers_.Add(Elapsed() + std::max(delay, Duration::zero()), std::move(task));
}

Handle EventLoop::WatchFile(int fd, Readiness wanted, std::function<void(Readiness)> ready) {
  // The serial tells this watch from an earlier one of the same number, whose events may still be in the batch.
  const uint32_t serial = ++serial_;
  epoll_event event{.events = (wanted.read ? EPOLLIN : 0U) | (wanted.write ? EPOLLOUT : 0U),
                    .data = {.u64 = uint64_t{serial} << 32U | static_cast<uint32_t>(fd)}};
  const bool changed = files_.contains(fd) && epoll_ctl(epoll_, EPOLL_CTL_MOD, fd, &event) == 0;
  Check(changed || epoll_ctl(epoll_, EPOLL_CTL_ADD, fd, &event) == 0, "a watched file can be polled");
  files_[fd] = {.serial = serial, .ready = std::make_shared<std::function<void(Readiness)>>(std::move(ready))};
  return Handle([this, fd, serial] {
    const auto file = files_.find(fd);
    if (file == files_.end() || file->second.serial != serial) return;
    epoll_ctl(epoll_, EPOLL_CTL_DEL, fd, nullptr);
    files_.extract(file);
  });
}

Handle EventLoop::OnTermination(Task task) {
  const int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  Check(fd >= 0 && termination_fd.exchange(fd) < 0, "termination has one handler");
  auto watch = std::make_shared<Handle>(WatchFile(fd, {.read = true}, [fd, task = std::move(task)](Readiness) {
    eventfd_t count = 0;
    if (eventfd_read(fd, &count) == 0) task();
  }));
  struct sigaction action{};
  action.sa_handler = NoteTermination;
  action.sa_flags = SA_RESTART;
  return Handle([fd, watch, term = ReplaceAction(SIGTERM, action), interrupt = ReplaceAction(SIGINT, action)] {
    ReplaceAction(SIGTERM, term);
    ReplaceAction(SIGINT, interrupt);
    termination_fd = -1;
    watch->Cancel();
    close(fd);
  });
}

void EventLoop::Run() {
  RunUntil([this] { return stopped_; });
  stopped_ = false;
}

void EventLoop::RunUntil(const std::function<bool()>& done) {
  while (!done()) Turn();
}

void EventLoop::Turn() {
  const std::optional<Duration> due = timers_.NextDue();
  const Duration wait = due ? std::clamp(*due - Elapsed(), Duration::zero(), kLongestWait) : kLongestWait;
  std::array<epoll_event, 64> events{};
  const int count = epoll_wait(epoll_, events.data(), events.size(), static_cast<int>(wait.count()));
  Check(count >= 0 || errno == EINTR, "epoll can be waited on");
  for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
    const uint64_t tag = event.data.u64;
    const auto file = files_.find(static_cast<int>(tag & UINT32_MAX));
    if (file == files_.end() || file->second.serial != tag >> 32U) continue;
    const auto ready = file->second.ready;  // It may cancel itself.
    (*ready)({.read = (event.events & (EPOLLIN | EPOLLHUP | EPOLLERR)) != 0,
              .write = (event.events & (EPOLLOUT | EPOLLERR)) != 0});
  }
  timers_.RunDue(Elapsed());
}

}  // namespace berth::kube
