#include "agent/rpc/mailbox.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <utility>

#include "base/check.h"

namespace berth::rpc {

Mailbox::Mailbox(kube::EventLoop& loop) : bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE)) {
  Check(bell_ >= 0, "an eventfd can be made");
  watch_ = loop.WatchFile(bell_, {.read = true}, [this](kube::EventLoop::Readiness) { RunOne(); });
}

Mailbox::~Mailbox() {
  watch_.Cancel();
  close(bell_);
}

void Mailbox::Post(kube::Loop::Task task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  eventfd_write(bell_, 1);
}

void Mailbox::RunOne() {
  eventfd_t one = 0;
  if (eventfd_read(bell_, &one) != 0) return;
  std::unique_lock lock(mutex_);
  const kube::Loop::Task task = std::move(tasks_.front());
  tasks_.pop_front();
  lock.unlock();
  task();
}

}  // namespace berth::rpc
