#pragma once

#include <fmt/format.h>

#include "api/encode.h"
#include "api/meta.h"
#include "live/write.h"

namespace berth::live {

// Evicts that pod, and no later one of its name. The answer is 429 while a disruption budget forbids it.
inline Write Evict(const api::Ref& pod) {
  return {.method = kube::Method::kPost,
          .subresource = "eviction",
          .body = fmt::format(R"({{"apiVersion":"policy/v1","kind":"Eviction","metadata":{{"name":{}}},)"
                              R"("deleteOptions":{{"preconditions":{{"uid":{}}}}}}})",
                              api::Quote(pod.name), api::Quote(pod.uid)),
          .last = true};
}

}  // namespace berth::live
