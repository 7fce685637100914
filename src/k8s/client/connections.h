#pragma once

#include <memory>

#include "k8s/client/config.h"
#include "k8s/client/credentials.h"
#include "k8s/client/event_loop.h"
#include "k8s/client/http_transport.h"
#include "k8s/client/transport.h"
#include "k8s/client/url.h"

namespace berth::kube {

// A pool of HTTP/1.1 connections to one server, on libcurl. Each exchange has a connection to itself, an idle one if
// there is one. A write goes on the wire at most once.
class Connections {
 public:
  Connections(EventLoop& loop, const Url& server, const Config& config, HttpOptions options);
  ~Connections();

  // As Transport::Stream, or as Transport::Send if `on_data` is empty. `request` must last until the end or the
  // cancelling of the exchange.
  Handle Start(const Request& request, const std::shared_ptr<const Secrets>& secrets, Transport::OnData on_data,
               Transport::OnReply on_reply);

 private:
  class Pool;
  std::unique_ptr<Pool> pool_;
};

}  // namespace berth::kube
