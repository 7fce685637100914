#pragma once

#include <functional>
#include <memory>

#include "controllers/settings/profiles.h"
#include "k8s/runtime/controller.h"

namespace berth::profiles {

// Restarts in turn the nodes that a PerformanceProfile has changed, and keeps each profile's status and RuntimeClass.
// It also gives nodes their turns for a driver's upgrade or a repair, and evicts the pods that a failed GPU has
// stranded while `may_evict` says so. It keeps a reference to `settings`.
std::unique_ptr<live::Controller> MakeController(const live::Services& services, const Settings& settings,
                                                 std::function<bool()> may_evict);

}  // namespace berth::profiles
