#pragma once

#include "k8s/api/json.h"
#include "k8s/api/meta.h"

namespace berth::api {

inline constexpr Type kLimitRangeType = {.api_version = "v1", .kind = "LimitRange"};

// What an API server gives a new container that leaves a resource out.
struct LimitRange {
  Ref ref;
  ResourceList requests;
  ResourceList limits;
};

// Throws FieldError.
LimitRange DecodeLimitRange(Json json, const Meta& meta);

}  // namespace berth::api
