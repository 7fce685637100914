#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "scheduler/sources.h"
#include "scheduler/write.h"
#include "scheduler/write_queue.h"

namespace berth::scheduler {

struct Event {
  Kind kind = Kind::kPod;
  api::Ref about;
  bool warning = false;
  // A constant.
  std::string_view reason;
  std::string message;
};

// Sends Events in the background lane, each exactly once, with the time at which it happened.
class Events {
 public:
  Events(kube::Loop& loop, const Sources& sources, WriteQueue& writes);

  void Add(Event event);
  [[nodiscard]] bool idle() const { return senders_.empty(); }

 private:
  struct Dated {
    Event event;
    Instant time;
  };

  Task<> SendBacklog();
  kube::Request RequestFor(const Dated& dated);
  void Complain(const std::string& text);

  kube::Loop& loop_;
  const Sources& sources_;
  WriteQueue& writes_;
  std::deque<Dated> backlog_;
  // Makes names unique, so that an event can be sent again after an unknown outcome.
  uint64_t serial_;
  Duration quiet_until_{};
  TaskSet senders_;
};

}  // namespace berth::scheduler
