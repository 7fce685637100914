#pragma once

#include <cstdint>
#include <string_view>

#include "k8s/api/object.h"
#include "model/workload/annotations.h"

namespace berth::workload {

// On a pod that was made from a JobSet's manifest. No pod in a cluster has it.
inline constexpr std::string_view kLaterStep = "berth.dev/step";

// How many Jobs must complete in turn before this pod exists. Zero for any other object.
inline int32_t StepOf(const api::Object& object) {
  const auto* pod = std::get_if<api::Pod>(&object);
  const bool made = pod != nullptr && pod->meta.controller && pod->meta.controller->kind == "JobSet";
  return made ? ReadInt(Setting(pod->meta, kLaterStep)).value_or(0) : 0;
}

}  // namespace berth::workload
