#pragma once

#include <string_view>

// Annotations that berth writes on a pod about its standing between tenants.
namespace berth::workload {

// The version of the rules under which it started. A running pod without it was adopted, and keeps its protection.
inline constexpr std::string_view kStartedUnder = "berth.dev/started-under";
inline constexpr std::string_view kRulesVersion = "2";
// When it will be evicted, if the reason still holds then.
inline constexpr std::string_view kEvictAt = "berth.dev/evict-at";

}  // namespace berth::workload
