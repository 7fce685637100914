#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/result.h"
#include "k8s/client/transport.h"

namespace berth::kube {

// Gets a failure only where the server did not say; what is not served is an empty list.
using OnNames = std::function<void(Result<std::vector<std::string>>)>;

// Whether discovery can be believed about what is not served. A server that has just started answers before it has
// added the custom resources.
Handle AskIfDiscoveryIsComplete(Transport& transport, std::function<void(bool)> on_answer);

// The plurals served under one API version, with subresources as in "pods/binding".
Handle DiscoverResources(Transport& transport, const std::string& api_version, OnNames on_resources);

}  // namespace berth::kube
