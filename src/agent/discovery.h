#pragma once

#include <optional>
#include <string>

#include "agent/nvml/gpu.h"
#include "model/machine/machine.h"

namespace berth::agent {

// What `berth-agent discover` shows.
struct Discovery {
  machine::Machine machine;
  std::optional<nvml::Versions> versions;
  nvml::Survey survey;
  // Empty if there is one.
  std::string why_no_gpu;
};

std::string DiscoveryText(const Discovery& found);
std::string DiscoveryJson(const Discovery& found);

}  // namespace berth::agent
