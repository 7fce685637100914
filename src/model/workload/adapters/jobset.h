#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "k8s/api/json.h"

// What admission shares with the JobSet adapter. Both throw FieldError.
namespace berth::workload {

inline constexpr std::string_view kJobSetVersion = "jobset.x-k8s.io/v1alpha2";

// For each replicated Job: how many of its pods run before any Job has to complete.
std::vector<int64_t> FirstPodsOfJobSet(api::Json spec);
bool JobSetIsOver(api::Json status);

}  // namespace berth::workload
