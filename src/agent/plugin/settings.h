#pragma once

#include <cstdint>

#include "k8s/api/json.h"

namespace berth::agent::plugin {

enum class Mode : uint8_t { kDra, kDevicePlugin, kAuto };

// The section `plugin` of the agent's configuration; docs/plugins.md describes each key.
struct Settings {
  Mode mode = Mode::kAuto;
  bool memory_slices = false;
};

// Throws FieldError.
Settings ReadPluginSettings(api::Json section);

}  // namespace berth::agent::plugin
