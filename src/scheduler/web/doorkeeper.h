#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "k8s/client/client.h"

namespace berth::web {

// What a viewer must be allowed to `get`, as one of an RBAC rule's nonResourceURLs.
inline constexpr std::string_view kViewerUrl = "/berth/dashboard";

struct Denial {
  // An HTTP status.
  int status = 0;
  std::string message;
};

// Asks the API server whether a token's owner may see the dashboard. It remembers nothing, so a grant that is taken
// back counts at once. Any thread may use it; they take turns.
class Doorkeeper {
 public:
  explicit Doorkeeper(kube::Client client) : client_(std::move(client)) {}

  // `authorization` is the request's header. Nothing means yes; whatever goes wrong means no.
  std::optional<Denial> Check(std::string_view authorization);

 private:
  std::mutex mutex_;
  kube::Client client_;
};

}  // namespace berth::web
