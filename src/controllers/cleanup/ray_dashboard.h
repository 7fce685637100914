#pragma once

#include <string_view>

#include "controllers/cleanup/activity.h"
#include "controllers/cleanup/ray_objects.h"
#include "k8s/runtime/controller.h"

// A Ray cluster's own word on whether anything runs in it.
namespace berth::cleanup {

// Idle only if every component is inactive, no job is pending or running, and Serve has no application.
Reading JudgeDashboard(std::string_view activities, std::string_view jobs, std::string_view serve);

// Any failure gives an unknown reading.
live::Task<Reading> AskDashboard(live::Services services, RayCluster cluster);

}  // namespace berth::cleanup
