#include "k8s/api/limit_range.h"

#include "k8s/api/decode.h"

namespace berth::api {

// The first value that a resource gets stands, in the order in which an API server fills these fields in.
LimitRange DecodeLimitRange(Json json, const Meta& meta) {
  LimitRange range{.ref = meta.ref()};
  for (const Json& limit : json["spec"]["limits"].Items()) {
    if (limit["type"].View() != "Container") continue;
    for (const char* field : {"default", "max"}) range.limits.merge(DecodeResourceList(limit[field]));
    for (const char* field : {"defaultRequest", "default", "max", "min"})
      range.requests.merge(DecodeResourceList(limit[field]));
  }
  return range;
}

}  // namespace berth::api
