#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "k8s/api/selectors.h"

namespace berth::api {

struct SelectorFault {
  // "key", "operator" or "values".
  std::string_view field;
  std::string cause;
};

// Why Kubernetes would refuse the requirement in a label selector, if it would.
std::optional<SelectorFault> FaultOf(const Requirement& requirement);

}  // namespace berth::api
