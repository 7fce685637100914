#pragma once

#include <memory>
#include <string>
#include <vector>

#include "k8s/runtime/controller.h"

namespace berth::admission {

// Keeps a lost node or GPU, or a drain, from costing a Job or an admitted RayJob a retry. It also has a Job track a pod
// again that berth meant to evict and did not, so it runs whether or not admission is on. It keeps a reference to
// `schedulers`, the names that berth answers to.
std::unique_ptr<live::Controller> MakeInterruptionController(const live::Services& services,
                                                             const std::vector<std::string>& schedulers);

}  // namespace berth::admission
