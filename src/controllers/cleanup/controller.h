#pragma once

#include <memory>
#include <string>
#include <vector>

#include "controllers/cleanup/settings.h"
#include "live/controller.h"

namespace berth::cleanup {

// Ends finished and idle workloads where annotations ask for that. It keeps the references.
std::unique_ptr<live::Controller> MakeController(const live::Services& services, const Settings& settings,
                                                 const std::vector<std::string>& scheduler_names);

}  // namespace berth::cleanup
