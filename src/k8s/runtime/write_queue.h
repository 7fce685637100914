#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "k8s/client/loop.h"
#include "k8s/client/transport.h"
#include "k8s/runtime/fair_queue.h"
#include "k8s/runtime/task.h"

namespace berth::live {

// Bindings, claims, volumes and evictions are urgent. Status, events and marks are background.
enum class Lane : uint8_t { kUrgent, kBackground };

// Bounds the requests in flight, and shares them fairly between namespaces. The urgent lane has the API server's time.
// The background lane runs while that is idle; while it is busy, the background lane gains one slot for every kPatience
// that this has lasted, and a namespace with nothing urgent may use a spare one.
class WriteQueue {
 public:
  static constexpr size_t kUrgentSlots = 32;
  static constexpr size_t kBackgroundSlots = 8;
  static constexpr size_t kMostInFlight = kUrgentSlots + kBackgroundSlots + (2 * kSpareSlots);
  static constexpr Duration kPatience = std::chrono::seconds(15);

  WriteQueue(kube::Loop& loop, kube::Transport& transport) : loop_(loop), transport_(transport) {}

  // Sends one request when its turn comes. After a transient failure it keeps its slot for a pause that grows with
  // `failures`, the number before it, so that callers may try again at once and an outage draws few requests.
  // Without a `flow`, it is in that of the namespace in its path.
  Task<kube::Reply> Send(Lane lane, kube::Request request, int failures = 0, std::string_view flow = {});
  // Repeats a request that is safe to repeat until the server has decided on it, through any outage.
  Task<kube::Reply> Deliver(Lane lane, kube::Request request);

  // Calls `begin` from the loop, once an urgent slot is free for the flow and none of its requests waits for one. Work
  // that has begun is thus finished first.
  void Begin(std::string_view flow, std::function<void()> begin);

  // The flow for a part of a namespace's work that is to have a share of its own.
  static std::string FlowOf(std::string_view ns, std::string_view part = {});

 private:
  // A request that waits, or else work to begin.
  struct Waiter {
    Signal* request = nullptr;
    std::function<void()> begin;
  };

  void Refill();
  void HandOut();
  size_t BackgroundLimit();
  void AllowForRestart(kube::Reply& reply);
  Duration PauseAfter(const kube::Reply& reply, int failures);

  kube::Loop& loop_;
  kube::Transport& transport_;
  FairQueue<Waiter> urgent_;
  FairQueue<Waiter> background_;
  std::optional<Duration> busy_since_;
  // When a request last had no answer.
  std::optional<Duration> unanswered_at_;
  bool refilling_ = false;
  kube::Handle refill_;
  kube::Handle patience_;
};

// Whether a server that is up has failed this request often enough to be taken at its word, as when a webhook is down.
// Trouble with its store says nothing about the request.
bool IsHopeless(const kube::Reply& reply, int failures);

}  // namespace berth::live
