#pragma once

#include <functional>
#include <memory>

#include "k8s/client/config.h"
#include "k8s/client/loop.h"
#include "k8s/client/transport.h"
#include "k8s/runtime/events.h"
#include "k8s/runtime/watches.h"
#include "k8s/runtime/write_queue.h"

namespace berth::live {

// Opens a connection to a server other than the API server.
using Dial = std::function<Result<std::unique_ptr<kube::Transport>>(const kube::Config&)>;

// What the controllers of one process share. All of it outlives them.
struct Services {
  kube::Loop& loop;
  Watches& watches;
  WriteQueue& writes;
  Events& events;
  Dial dial;
};

// Subscribes to its collections when made, and acts once they are listed. Destroying it stops all its writing at once.
class Controller {
 public:
  virtual ~Controller() = default;

  // The settings that it was made with, and keeps a reference to, may have changed.
  virtual void Reconfigure() {}
  // Begins no more work.
  virtual void Stop() = 0;
  [[nodiscard]] virtual bool idle() const = 0;
};

}  // namespace berth::live
