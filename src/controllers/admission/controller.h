#pragma once

#include <memory>
#include <string>
#include <vector>

#include "k8s/runtime/controller.h"

namespace berth::admission {

// Puts Jobs, RayJobs and RayClusters that were created suspended and have a queue in line, each through a PodGroup that
// describes its pods, and unsuspends each when its group is admitted. It keeps a reference to `schedulers`, the
// names that berth answers to.
std::unique_ptr<live::Controller> MakeController(const live::Services& services,
                                                 const std::vector<std::string>& schedulers);

}  // namespace berth::admission
