#pragma once

#include "controllers/cleanup/activity.h"
#include "controllers/cleanup/ray_objects.h"
#include "k8s/runtime/controller.h"

// A Ray cluster's own word on whether anything runs in it.
namespace berth::cleanup {

// Any failure gives an unknown reading.
live::Task<Reading> AskDashboard(live::Services services, RayCluster cluster);

}  // namespace berth::cleanup
