#include "k8s/client/timers.h"

namespace berth::kube {

// A task may own the handle of another, whose cancelling must find the map intact.
Timers::~Timers() {
  while (!tasks_.empty()) tasks_.extract(tasks_.begin());
}

Handle Timers::Add(Duration due, Loop::Task task) {
  const std::pair key(due, added_++);
  tasks_.emplace(key, std::move(task));
  return Handle([this, key] { tasks_.extract(key); });
}

std::optional<Duration> Timers::NextDue() const {
  if (tasks_.empty()) return std::nullopt;
  return tasks_.begin()->first.first;
}

void Timers::RunDue(Duration now) {
  const std::pair end(now, added_);
  while (!tasks_.empty() && tasks_.begin()->first < end) tasks_.extract(tasks_.begin()).mapped()();
}

}  // namespace berth::kube
