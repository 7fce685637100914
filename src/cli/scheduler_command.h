#pragma once

#include <string>

#include "cli/kube_flags.h"

namespace berth::cli {

struct SchedulerOptions {
  KubeFlags kube;
  // Empty for the defaults.
  std::string config;
  bool leader_elect = true;
  std::string lease_namespace = "kube-system";
  std::string listen = "127.0.0.1:8470";
};

// Schedules until SIGTERM or SIGINT, which is a success, or until it loses the lease, which is a failure.
int RunScheduler(const SchedulerOptions& options);

}  // namespace berth::cli
