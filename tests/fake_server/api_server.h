#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "fake_server/address.h"
#include "fake_server/store.h"
#include "k8s/client/transport.h"

// An API server for tests, over a Store. It serves every collection that berth reads, and keeps to the real one's
// rules on versions, preconditions, subresources, finalizers, bindings, evictions and a claim's status.
namespace berth::fake {

// Carries out any request but a watch.
kube::Reply Serve(Store& store, const kube::Request& request);

// Creates a pod as the server would, with a phase and the priority of its class.
void CreatePod(Store& store, const std::string& key, Json pod);
// Adds it to the pod's conditions, in place of any of its type.
void SetCondition(Json& pod, const Json& condition);

kube::Reply Refusal(int code, std::string_view reason, std::string_view message = "refused");

// The events that one watch has yet to send. The store and the request must outlive it.
class Watch {
 public:
  Watch(Store& store, const kube::Request& request);

  [[nodiscard]] std::string_view collection() const { return address_.collection; }
  [[nodiscard]] bool behind() const { return next_ < history_->size(); }
  std::optional<std::string_view> Next();
  // How many of the collection's events lie behind it, and one of those. Empty if the watch does not select it.
  [[nodiscard]] size_t passed() const { return next_; }
  [[nodiscard]] std::string_view Line(size_t index) const;

 private:
  Address address_;
  const Store::History* history_;
  size_t next_ = 0;
};

}  // namespace berth::fake
