#pragma once

#include <string_view>

// Where Volcano keeps its scheduler's configuration.
namespace berth::api {

inline constexpr std::string_view kVolcanoConfigNamespace = "volcano-system";
inline constexpr std::string_view kVolcanoConfigMap = "volcano-scheduler-configmap";
inline constexpr std::string_view kVolcanoConfigKey = "volcano-scheduler.conf";

}  // namespace berth::api
