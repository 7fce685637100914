#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "agent/config.h"
#include "agent/node/part.h"
#include "base/result.h"

namespace berth::agent {

struct RunningPart {
  std::unique_ptr<Part> part;
  bool offers_gpus = false;
};

std::vector<std::string_view> PartNames();
bool IsOn(const Config& config, std::string_view name);

// Those that are switched on. `config` outlives them.
Result<std::vector<RunningPart>> MakeParts(const Context& context, const Config& config);

}  // namespace berth::agent
