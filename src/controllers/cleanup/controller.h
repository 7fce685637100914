#pragma once

#include <memory>
#include <string>
#include <vector>

#include "controllers/settings/cleanup.h"
#include "k8s/runtime/controller.h"

namespace berth::cleanup {

// Ends finished and idle workloads where annotations ask for that. It keeps the references.
std::unique_ptr<live::Controller> MakeController(const live::Services& services, const Settings& settings,
                                                 const std::vector<std::string>& scheduler_names);

}  // namespace berth::cleanup
