#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/node/host.h"
#include "agent/node/state.h"
#include "agent/usage/holders.h"

namespace berth::agent {

struct ProcessReading : nvml::Process {
  // Its control groups, which name its pod's UID. Empty if it cannot be seen.
  std::string cgroups;
};

// One sample of a GPU or of a MIG instance, with those who hold it.
struct DeviceReading {
  const NodeGpu* gpu = nullptr;
  std::optional<nvml::MigInstance> instance;
  std::string profile;
  int64_t memory_bytes = 0;
  nvml::Sample sample;
  std::optional<std::vector<ProcessReading>> processes;
  std::vector<Holding> holdings;
};

struct GpuSamples {
  nvml::Sample whole;
  std::vector<std::pair<nvml::MigInstance, nvml::Sample>> instances;
};

// Asks the driver, and so may block.
GpuSamples TakeSamples(nvml::Library& library, const nvml::Gpu& gpu);

// Each MIG instance, and each GPU that has none or has a holder outside them. `samples` is by UUID, and may lack some.
std::vector<DeviceReading> ReadDevices(const Host& host, const NodeState& state, const StringMap<GpuSamples>& samples,
                                       const std::vector<Holding>& holdings);

// One pod's part of a device. What cannot be told from the others' is absent, never zero.
struct PodShare {
  std::optional<double> utilization;
  std::optional<int64_t> memory_bytes;
};

PodShare ShareOf(const DeviceReading& device, const std::string& pod_uid);

}  // namespace berth::agent
