#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>

#include "k8s/client/loop.h"
#include "k8s/client/transport.h"
#include "k8s/runtime/task.h"

namespace berth::live {

// Bindings, claims, volumes and evictions are urgent. Status, events and marks are background.
enum class Lane : uint8_t { kUrgent, kBackground };

// Bounds the requests in flight, and gives the API server's time to the urgent lane. The background lane runs while
// that is idle; while it is busy, the background lane gains one slot for every kPatience that this has lasted.
class WriteQueue {
 public:
  static constexpr size_t kUrgentSlots = 32;
  static constexpr size_t kBackgroundSlots = 8;
  static constexpr Duration kPatience = std::chrono::seconds(15);

  WriteQueue(kube::Loop& loop, kube::Transport& transport) : loop_(loop), transport_(transport) {}

  // Sends one request when its turn comes. After a transient failure it keeps its slot for a pause that grows with
  // `failures`, the number before it, so that callers may try again at once and an outage draws few requests.
  Task<kube::Reply> Send(Lane lane, kube::Request request, int failures = 0);
  // Repeats a request that is safe to repeat until the server has decided on it, through any outage.
  Task<kube::Reply> Deliver(Lane lane, kube::Request request);

  // `open` begins one piece of new work, or returns false. It is called while urgent slots are free and no work
  // already begun waits for one.
  void SetSupplier(std::function<bool()> open) { open_ = std::move(open); }
  // Hands out free slots, from the loop. To be called when the supplier has more.
  void Refill();

 private:
  struct Slots {
    size_t taken = 0;
    std::deque<Signal*> waiting;

    void Admit(size_t limit);
  };

  void HandOut();
  size_t BackgroundLimit();
  void AllowForRestart(kube::Reply& reply);
  Duration PauseAfter(const kube::Reply& reply, int failures);

  kube::Loop& loop_;
  kube::Transport& transport_;
  std::function<bool()> open_;
  Slots urgent_;
  Slots background_;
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
