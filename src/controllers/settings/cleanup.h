#pragma once

#include <chrono>

#include "base/time.h"
#include "k8s/api/json.h"

namespace berth::cleanup {

// The `cleanup` section of the configuration. Annotations say what is cleaned up; see rules.h.
struct Settings {
  bool dry_run = false;
  // The least time from the warning to the end, unless the limit itself is shorter.
  Duration notice = std::chrono::minutes(15);
  Duration poll_every = std::chrono::minutes(1);

  bool operator==(const Settings&) const = default;
};

// Throws FieldError.
Settings ReadSettings(api::Json section);

}  // namespace berth::cleanup
