#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "agent/node/host.h"
#include "agent/nvml/library.h"
#include "base/result.h"
#include "model/machine/machine.h"

namespace berth::agent {

struct LoadedDriver {
  std::unique_ptr<nvml::Library> nvml;
  std::filesystem::path root;
};

// Changes nothing on the host. The error says plainly why there is no GPU to use.
Result<LoadedDriver> LoadDriver(const Host& host, const machine::Machine& machine);

// For a survey that found none.
std::string WhyNoGpu(const nvml::Survey& survey);

}  // namespace berth::agent
