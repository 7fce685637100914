#pragma once

#include <optional>
#include <string>

#include "agent/inspect/settings.h"
#include "agent/node/host.h"
#include "agent/plugin/settings.h"
#include "agent/tuning/options.h"
#include "agent/usage/monitor.h"
#include "base/result.h"
#include "base/string_map.h"

namespace berth::agent {

// The agent's configuration file; docs/nodes.md describes each key.
struct Config {
  // The parts that the file switches, on or off.
  StringMap<bool> parts;
  Host host;
  InspectionSettings inspection;
  // If absent, only the pods that a controller will make again go.
  std::optional<bool> evict_on_failure;
  MonitorSettings metrics;
  plugin::Settings plugin;
  TuningOptions tuning;
};

// The defaults if `path` is empty. An unknown key or a bad value is an error, as "file:line: key: cause".
Result<Config> LoadConfig(const std::string& path);

}  // namespace berth::agent
