#include "agent/plugin/settings.h"

#include <array>
#include <string_view>

#include "k8s/api/settings.h"

namespace berth::agent::plugin {

Settings ReadPluginSettings(api::Json section) {
  static constexpr auto kModes = std::to_array<std::string_view>({"dra", "devicePlugin", "auto"});
  api::RejectUnknownKeys(section, {"mode", "memorySlices"});
  Settings settings;
  if (section["mode"]) settings.mode = api::ReadChoice<Mode>(section["mode"], kModes);
  settings.memory_slices = section["memorySlices"].Bool(settings.memory_slices);
  return settings;
}

}  // namespace berth::agent::plugin
