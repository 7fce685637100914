#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "base/result.h"
#include "model/machine/machine.h"

namespace berth::tuning {

// The flags of `berth tune suggest`, which errors name.
struct Wishes {
  std::string name = "performance";
  // KEY or KEY=VALUE.
  std::string node_selector = "node-role.kubernetes.io/realtime";
  // Zero for one core in sixteen, and at least one.
  int reserved_cpus = 0;
  bool split_reserved = false;
  bool disable_smt = false;
  bool real_time_kernel = false;
  // "default", "low-latency" or "ultra-low-latency".
  std::string power_mode = "low-latency";
  std::string topology_policy = "restricted";
  bool user_level_networking = false;
  // "nic", "gpu", an interface's name or a PCI address. Empty for the NICs, else the GPUs, else every NUMA node.
  std::string near;
  // On each of those NUMA nodes: "8Gi". Empty for an eighth of the node's memory.
  std::string hugepages;
};

// A valid v2 profile that fits `machine`. Every core is reserved or isolated, and whole.
Result<nlohmann::json> Suggest(const machine::Machine& machine, const Wishes& wishes);

}  // namespace berth::tuning
