#pragma once

#include <chrono>
#include <cstdint>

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

  bool operator==(const Settings&) const = default;
};

// Throws FieldError.
Settings ReadSettings(api::Json section);

}  // namespace berth::profiles
