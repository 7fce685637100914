#pragma once

#include <algorithm>
#include <string_view>

#include "k8s/api/json.h"

// Whether other controllers' jobs are over for good, by their `status`. These throw FieldError.
namespace berth::workload {

inline bool BatchJobIsOver(api::Json status) {
  return std::ranges::any_of(status["conditions"].Items(), [](const api::Json& condition) {
    const std::string_view type = condition["type"].View();
    return (type == "Complete" || type == "Failed") && condition["status"].View() == "True";
  });
}

// Its jobStatus would not do, since that is FAILED between retries too.
inline bool RayJobIsOver(api::Json status) {
  const std::string_view state = status["jobDeploymentStatus"].View();
  return state == "Complete" || state == "Failed" || state == "ValidationFailed";
}

}  // namespace berth::workload
