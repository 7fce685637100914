#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "scheduler/inputs/config.h"

namespace berth::scheduler {

struct VolcanoConfig {
  // Sets reclaim and preemption, and the quota model if a plugin names one.
  Config defaults;
  // The actions, plugins and settings that berth does not act on.
  std::vector<std::string> ignored;
};

// Reads the text of volcano-scheduler.conf. An error is "file:line: cause".
Result<VolcanoConfig> ParseVolcanoConfig(std::string_view text, std::string_view file);

// The keys that ParseVolcanoConfig sets, as text for ParseConfig.
std::string EncodeVolcanoDefaults(const Config& defaults);

}  // namespace berth::scheduler
