#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "base/time.h"
#include "k8s/api/json.h"

namespace berth::profiles {

// The `profiles` section of the configuration.
struct Settings {
  // Nodes out of service at once, over all profiles.
  int64_t max_unavailable = 1;
  Duration gang_wait = std::chrono::hours(1);
  Duration drain_timeout = std::chrono::minutes(30);
  Duration restart_timeout = std::chrono::minutes(30);
  bool paused = false;
  // A node restarts only while a Reservation for maintenance has it.
  bool only_in_maintenance = false;
  // Nodes that reset GPUs at once.
  int64_t max_resets = 1;
  // As "namespace/name": the DaemonSet whose outdated pods are replaced in turn. Empty for none.
  std::string driver_daemon_set;

  bool operator==(const Settings&) const = default;
};

// Throws FieldError.
Settings ReadSettings(api::Json section);

}  // namespace berth::profiles
