#pragma once

#include <deque>
#include <mutex>

#include "k8s/client/event_loop.h"

namespace berth::rpc {

// Carries work from other threads to the loop's. Made and destroyed on the loop's thread, after those others are done
// with it; what has not run by then never does.
class Mailbox {
 public:
  explicit Mailbox(kube::EventLoop& loop);
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox();

  // From any thread. Tasks run in order, and may destroy the mailbox.
  void Post(kube::Loop::Task task);

 private:
  void RunOne();

  int bell_;
  std::mutex mutex_;
  std::deque<kube::Loop::Task> tasks_;
  kube::Handle watch_;
};

}  // namespace berth::rpc
