#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "controllers/cleanup/gpu_holders.h"
#include "controllers/cleanup/reaper.h"
#include "controllers/cleanup/scopes.h"

namespace berth::cleanup {

// What the cleaners share. All of it outlives them.
struct Surroundings {
  live::Services services;
  const Settings& settings;
  const std::vector<std::string>& scheduler_names;
  const Scopes& scopes;
  const GpuHolders& holders;
  Reaper& reaper;

  [[nodiscard]] bool AnswersTo(std::string_view name) const { return std::ranges::count(scheduler_names, name) > 0; }
};

}  // namespace berth::cleanup
