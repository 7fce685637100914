#pragma once

#include <optional>
#include <string>

#include "k8s/client/client.h"
#include "k8s/client/resource.h"

namespace berth::cli {

// A collection of resource.k8s.io in the best version that the cluster serves, if any.
inline std::optional<kube::Resource> FindDraResource(kube::Client& client, const std::string& plural) {
  for (const std::string version : {"v1", "v1beta2", "v1beta1", "v1alpha3"}) {
    kube::Resource resource{.api_version = "resource.k8s.io/" + version, .plural = plural};
    const kube::Reply reply = client.Call({.path = kube::RootOf(resource.api_version)});
    if (reply.ok() && reply.body.contains('"' + plural + '"')) return resource;
  }
  return std::nullopt;
}

}  // namespace berth::cli
