#pragma once

#include <fmt/format.h>

#include "k8s/api/encode.h"
#include "k8s/api/meta.h"
#include "k8s/runtime/write.h"

namespace berth::live {

// Evicts that pod, and no later one of its name. With a `resource_version`, only while the pod is at that version.
inline Write Evict(const api::Ref& pod, std::string_view resource_version = {}) {
  const std::string version = resource_version.empty() ? "" : R"(,"resourceVersion":)" + api::Quote(resource_version);
  return {.method = kube::Method::kPost,
          .subresource = "eviction",
          .body = fmt::format(R"({{"apiVersion":"policy/v1","kind":"Eviction","metadata":{{"name":{}}},)"
                              R"("deleteOptions":{{"preconditions":{{"uid":{}{}}}}}}})",
                              api::Quote(pod.name), api::Quote(pod.uid), version),
          .last = true};
}

// A disruption budget or a webhook refuses an eviction with 429 and a Status. An overloaded server answers 429 too, but
// in plain text and with Retry-After, and that says nothing about the pod.
inline bool RefusesEviction(const kube::Reply& reply) {
  return reply.code == 429 && (!reply.reason.empty() || !reply.retry_after);
}

}  // namespace berth::live
