#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/dra/pool.h"
#include "agent/node/state.h"
#include "agent/runtime/cdi.h"

// GPUs and their MIG instances as DRA devices, under the names that NVIDIA's driver gives them.
namespace berth::agent::plugin {

// A GPU, a replica of it, or a place on it for a MIG instance. It points into the NodeState, so it lasts until the next
// wait.
struct GpuPart {
  const NodeGpu* gpu = nullptr;
  // Null for the whole GPU.
  const nvml::MigProfile* profile = nullptr;
  nvml::MigPlacement placement;
  std::optional<int> replica;

  // "gpu-3", "gpu-3-shared-0" or "gpu-3-mig-1g5gb-19-0"
  [[nodiscard]] std::string name() const;
  // As a device plugin offers it.
  [[nodiscard]] std::string resource() const { return passes_for_gpu() ? "nvidia.com/gpu" : profile->resource(); }
  [[nodiscard]] std::string PluginId(const nvml::MigInstance* instance) const;
  [[nodiscard]] bool passes_for_gpu() const { return profile == nullptr || gpu->single_strategy; }
  [[nodiscard]] bool Is(const nvml::MigInstance& instance) const;
  [[nodiscard]] bool Overlaps(nvml::MigPlacement other) const;
};

// The whole GPU or its replicas, or in MIG mode every placement of every profile.
std::vector<GpuPart> PartsOf(const NodeGpu& gpu);
// Also a replica or a whole GPU that is no longer offered as such, since a claim keeps its device.
std::optional<GpuPart> FindPart(const NodeState& state, std::string_view device);
bool IsOnOffer(const NodeGpu& gpu, std::string_view device);

// The finished and undivided instance at that place, or null.
const nvml::MigInstance* InstanceAt(const GpuPart& part, std::span<const nvml::MigInstance> instances);
// The device nodes of a GPU, or of one of its instances.
Result<ContainerEdits> EditsFor(const Host& host, const DriverFiles& driver, const NodeGpu& gpu,
                                const nvml::MigInstance* instance);

// Without counters, with a layout, or with the single strategy, only the MIG `instances` that exist are offered. With
// consumable capacity, a whole GPU can be shared by memory.
void AddToPool(const NodeGpu& gpu, const nvml::Versions& versions, std::span<const nvml::MigInstance> instances,
               const dra::Features& features, dra::Pool& pool);

}  // namespace berth::agent::plugin
