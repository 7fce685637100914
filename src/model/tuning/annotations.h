#pragma once

#include <string_view>

#include "k8s/api/json.h"
#include "model/tuning/profile.h"

namespace berth::tuning {

inline constexpr std::string_view kKubeletAnnotation = "kubeletconfig.experimental";

// Throws FieldError, as does the next.
bool IsPaused(api::Json annotations);

// Sets the fields of `profile` that come from annotations, and returns the text of those that bear on a node.
std::string ReadAnnotations(api::Json annotations, Profile& profile);

}  // namespace berth::tuning
