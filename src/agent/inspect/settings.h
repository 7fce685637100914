#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/inspect/mig_layout.h"
#include "agent/inspect/repair.h"
#include "base/time.h"

namespace berth::agent {

// So that a GPU's replicas fit in one ResourceSlice.
inline constexpr int kMostReplicas = 64;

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
  bool gpu_direct = true;
  // Unless the node's label says otherwise.
  int replicas = 1;
  bool single_strategy = false;
  MigLayouts layouts;
  RepairSettings repair;
  // A command of the host's. It gets the driver's version as its last argument.
  std::vector<std::string> install_driver;
};

}  // namespace berth::agent
