#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>

#include "base/time.h"

namespace berth::agent {

struct InspectionSettings {
  // Whether any part needs the driver, and whether one offers the GPUs to pods.
  bool gpus = true;
  bool offers = true;
  bool assume_cdi = false;
  bool container_hook = true;
  bool guard_toolkit = true;
  // Whether Xids, and what a GPU says of itself, count as faults.
  bool health = true;
  // The Xids that leave a GPU sound. If absent, NVIDIA's catalogue decides.
  std::optional<std::set<uint64_t>> application_xids;
  Duration driver_timeout = std::chrono::seconds(30);
};

}  // namespace berth::agent
