#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/result.h"
#include "k8s/api/json.h"
#include "k8s/client/config.h"
#include "k8s/client/event_loop.h"
#include "k8s/client/resource.h"
#include "k8s/client/transport.h"

namespace berth::kube {

// Blocking calls, for commands. An answer of 429 or 5xx with Retry-After is waited out, up to ten times.
class Client {
 public:
  static Result<Client> Connect(const Config& config);

  Reply Call(Request request);
  // Many at once; the replies are in the order of the requests.
  std::vector<Reply> CallAll(std::vector<Request> requests);
  // Visits every object of a collection, a page at a time. The view lasts for the visit only.
  Result<> List(const Resource& resource, const Selection& selection, const std::function<void(api::Json)>& visit);

  // For mixing in asynchronous work, which goes on during the calls above.
  EventLoop& loop() { return *loop_; }
  Transport& transport() { return *transport_; }

 private:
  Client() = default;

  std::unique_ptr<EventLoop> loop_;
  std::unique_ptr<Transport> transport_;
};

}  // namespace berth::kube
