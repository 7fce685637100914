#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/result.h"
#include "k8s/client/config.h"
#include "k8s/client/event_loop.h"
#include "k8s/client/transport.h"

namespace berth::kube {

struct HttpOptions {
  // Further requests wait their turn, by priority. Streams do not count.
  size_t max_in_flight = 32;
  // The server also takes it as the default field manager.
  std::string user_agent = "berth";
  // Asked at the last moment before anything but a GET goes out. On false, the request is refused unsent.
  std::function<bool()> may_write;
};

// The real transport, with connections of its own. Connects only once there is a request; fails if a file that the
// configuration names cannot be read. `loop` must outlive it.
Result<std::unique_ptr<Transport>> MakeHttpTransport(EventLoop& loop, const Config& config, HttpOptions options = {});

}  // namespace berth::kube
