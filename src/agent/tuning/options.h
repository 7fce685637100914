#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "base/time.h"
#include "k8s/api/json.h"

namespace berth::agent {

// The `tuning` section of the agent's configuration. These are the node's owner's to set, and never a profile's.
struct TuningOptions {
  // Whether the agent reboots the node when its turn comes. If not, it leaves a mark for kured.
  bool reboot = false;
  std::string reboot_sentinel = "/var/run/reboot-required";
  // A command of the host's that installs a missing kernel. It gets "realtime" or "64k-pages" as its last argument.
  std::vector<std::string> install_kernel;
  // NVIDIA's module will be there for another kernel, though it is not in /lib/modules yet.
  bool assume_gpu_driver = false;
  std::string kubelet_unit = "kubelet.service";
  // Where the kubelet already reads drop-ins. Empty to find that out from its unit, or else to arrange it.
  std::string kubelet_config_dir;
  Duration drift_interval = std::chrono::minutes(1);

  bool operator==(const TuningOptions&) const = default;
};

// Throws FieldError.
TuningOptions ReadTuningOptions(api::Json section);

}  // namespace berth::agent
