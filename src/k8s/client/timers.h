#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "k8s/client/loop.h"

namespace berth::kube {

// The tasks of a loop, in the order in which they are due.
class Timers {
 public:
  Timers() = default;
  Timers(const Timers&) = delete;
  Timers& operator=(const Timers&) = delete;
  ~Timers();

  Handle Add(Duration due, Loop::Task task);
  [[nodiscard]] std::optional<Duration> NextDue() const;
  // Runs what is due. Tasks added meanwhile wait for the next call, so that they cannot starve input.
  void RunDue(Duration now);

 private:
  uint64_t added_ = 0;
  std::map<std::pair<Duration, uint64_t>, Loop::Task> tasks_;
};

}  // namespace berth::kube
