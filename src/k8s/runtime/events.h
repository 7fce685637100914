#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "k8s/runtime/fair_queue.h"
#include "k8s/runtime/write.h"
#include "k8s/runtime/write_queue.h"

namespace berth::live {

struct Event {
  api::Type type = {.api_version = "v1", .kind = "Pod"};
  api::Ref about;
  bool warning = false;
  // A constant.
  std::string_view reason;
  std::string message;
};

// Sends Events in the background lane, each exactly once, with the time at which it happened.
class Events {
 public:
  // `component` must be a constant.
  Events(kube::Loop& loop, WriteQueue& writes, std::string_view component = "berth");

  void Add(Event event);
  // For an event that must be stored before the caller goes on. A reply of 409 says that it is.
  Task<kube::Reply> Send(Event event);
  [[nodiscard]] bool idle() const { return senders_.empty(); }

 private:
  struct Dated {
    Event event;
    Instant time;
  };

  void SendBacklog();
  Task<> SendOne(FairQueue<Dated>::Turn turn);
  kube::Request RequestFor(const Dated& dated);
  void Complain(const std::string& text);

  kube::Loop& loop_;
  WriteQueue& writes_;
  std::string_view component_;
  FairQueue<Dated> backlog_;
  // Makes names unique, so that an event can be sent again after an unknown outcome.
  uint64_t serial_;
  Duration quiet_until_{};
  TaskSet senders_;
};

}  // namespace berth::live
