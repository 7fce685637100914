#pragma once

#include <memory>

#include "controllers/settings/profiles.h"
#include "k8s/runtime/controller.h"

namespace berth::profiles {

// Restarts in turn the nodes that a PerformanceProfile has changed, and keeps each profile's status and RuntimeClass.
// It keeps a reference to `settings`.
std::unique_ptr<live::Controller> MakeController(const live::Services& services, const Settings& settings);

}  // namespace berth::profiles
