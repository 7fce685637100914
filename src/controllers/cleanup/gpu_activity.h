#pragma once

#include <memory>

#include "controllers/cleanup/activity.h"
#include "k8s/runtime/controller.h"

namespace berth::cleanup {

// What the node agent reports of each pod's GPUs.
std::unique_ptr<PodActivitySource> MakePodActivitySource(const live::Services& services);

}  // namespace berth::cleanup
