#include "agent/plugin/catalogue.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"

namespace berth::agent::plugin {
namespace {

constexpr int64_t kMebibyte = int64_t{1} << 20;
constexpr size_t kLongestAttribute = 64;
constexpr std::string_view kMigMark = "-mig-";
constexpr std::string_view kReplicaMark = "-shared-";

struct Engine {
  const char* capacity;
  const char* counter;
  uint32_t nvml::MigProfile::* count;
};

constexpr auto kEngines = std::to_array<Engine>({
    {"multiprocessors", "multiprocessors", &nvml::MigProfile::multiprocessors},
    {"copyEngines", "copy-engines", &nvml::MigProfile::copy_engines},
    {"decoders", "decoders", &nvml::MigProfile::decoders},
    {"encoders", "encoders", &nvml::MigProfile::encoders},
    {"jpegEngines", "jpeg-engines", &nvml::MigProfile::jpeg_engines},
    {"ofaEngines", "ofa-engines", &nvml::MigProfile::ofa_engines},
});

// The API wants three numbers without leading zeros, and a driver calls itself "535.104.05" or "550.67".
api::VersionAttribute AsSemanticVersion(std::string_view text) {
  const std::vector<std::string_view> parts = SplitAt(text, '.');
  const auto number = [&](size_t i) { return i < parts.size() ? ParseWholeNumber(parts[i]).value_or(0) : 0; };
  return {fmt::format("{}.{}.{}", number(0), number(1), number(2))};
}

StringMap<api::Attribute> AttributesOf(const GpuPart& part, const nvml::Versions& versions) {
  const NodeGpu& gpu = *part.gpu;
  StringMap<api::Attribute> attributes;
  const auto add = [&](const char* name, const std::string& text) {
    if (!text.empty()) attributes[name] = text.substr(0, kLongestAttribute);
  };
  add("type", part.passes_for_gpu() ? "gpu" : "mig");
  add(part.profile == nullptr ? "uuid" : "parentUUID", gpu.uuid);
  add("productName", gpu.product);
  add("brand", gpu.brand);
  add("architecture", gpu.architecture);
  add("addressingMode", gpu.addressing_mode);
  add("resource.kubernetes.io/pciBusID", gpu.pci_address);
  add("resource.kubernetes.io/pcieRoot", gpu.pcie_root);
  attributes["cudaComputeCapability"] = AsSemanticVersion(fmt::format("{}.{}", gpu.compute_major, gpu.compute_minor));
  attributes["cudaDriverVersion"] = AsSemanticVersion(fmt::format("{}.{}", versions.cuda_major, versions.cuda_minor));
  attributes["driverVersion"] = AsSemanticVersion(versions.driver);
  if (gpu.numa_node) attributes["resource.kubernetes.io/numaNode"] = int64_t{*gpu.numa_node};
  if (part.profile == nullptr) {
    attributes["berth.dev/nvlinkIsland"] = int64_t{gpu.island};
  } else {
    add("profile", part.profile->name);
  }
  return attributes;
}

std::vector<api::Taint> TaintsOf(const NodeGpu& gpu) {
  std::vector<api::Taint> taints;
  if (gpu.fault && gpu.fault->kind == Fault::Kind::kXid) {
    taints.push_back({"gpu.nvidia.com/xid", std::to_string(gpu.fault->xid), "NoSchedule"});
  } else if (gpu.fault) {
    taints.push_back(
        {gpu.fault->kind == Fault::Kind::kLost ? "gpu.nvidia.com/gpu-lost" : "berth.dev/failed", "", "NoSchedule"});
  }
  if (gpu.cordoned) taints.push_back({"berth.dev/cordoned", "", "NoSchedule"});
  if (gpu.awaits_layout) taints.push_back({"berth.dev/awaiting-layout", "", "NoSchedule"});
  return taints;
}

// A claim that names no amount takes all of the memory, and so has the GPU to itself. One with admin access
// must be able to ask for none, or it would fit on no GPU that is in use.
void DescribeWhole(const NodeGpu& gpu, bool shareable, api::Device& device) {
  const Quantity step = Quantity::Units(kMebibyte);
  api::DeviceCapacity memory = dra::CapacityOf(step.Times(gpu.memory_bytes / kMebibyte));
  if (shareable) {
    memory.policy.push_back({.default_value = memory.value, .valid_range = api::RequestPolicy::Range{.step = step}});
  }
  device.capacity["memory"] = std::move(memory);
  device.allow_multiple_allocations = shareable;
}

void DescribeMig(const nvml::MigProfile& profile, api::Device& device) {
  device.capacity["memory"] = dra::CapacityOf(Quantity::Units(profile.memory_bytes));
  for (const Engine& engine : kEngines) {
    device.capacity[engine.capacity] = dra::CapacityOf(Quantity::Units(profile.*engine.count));
  }
}

// What `copies` instances take of their GPU, beside the one's memory slices.
api::CounterSet CountersOf(const GpuPart& part, int64_t copies) {
  api::CounterSet set{.name = part.gpu->name() + "-counter-set"};
  set.counters["memory"] = Quantity::Units(part.profile->memory_bytes * copies);
  for (const Engine& engine : kEngines) {
    set.counters[engine.counter] = Quantity::Units(part.profile->*engine.count * copies);
  }
  for (uint32_t i = 0; i < part.placement.size; ++i) {
    set.counters[fmt::format("memory-slice-{}", part.placement.start + i)] = Quantity::Units(1);
  }
  return set;
}

// A GPU has as much of each as any one profile can take.
api::CounterSet TotalsOf(const std::vector<GpuPart>& parts) {
  api::CounterSet totals;
  for (const GpuPart& part : parts) {
    const api::CounterSet most = CountersOf(part, std::max<int64_t>(part.profile->most, 1));
    totals.name = most.name;
    for (const auto& [name, amount] : most.counters) totals.counters[name] = std::max(totals.counters[name], amount);
  }
  return totals;
}

}  // namespace

std::string GpuPart::name() const {
  if (profile == nullptr) return replica ? fmt::format("{}{}{}", gpu->name(), kReplicaMark, *replica) : gpu->name();
  std::string label = profile->name;
  std::erase(label, '.');
  std::ranges::replace(label, '+', '-');
  return fmt::format("{}{}{}-{}-{}", gpu->name(), kMigMark, label, profile->id, placement.start);
}

std::string GpuPart::PluginId(const nvml::MigInstance* instance) const {
  if (instance != nullptr) return instance->uuid;
  return replica ? fmt::format("{}::{}", gpu->uuid, *replica) : gpu->uuid;
}

bool GpuPart::Is(const nvml::MigInstance& instance) const {
  return profile != nullptr && instance.profile_id == profile->id && instance.placement == placement;
}

bool GpuPart::Overlaps(nvml::MigPlacement other) const {
  return placement.start < other.start + other.size && other.start < placement.start + placement.size;
}

std::vector<GpuPart> PartsOf(const NodeGpu& gpu) {
  if (!gpu.mig_enabled && gpu.replicas == 1) return {{.gpu = &gpu}};
  std::vector<GpuPart> parts;
  for (int i = 0; !gpu.mig_enabled && i < gpu.replicas; ++i) parts.push_back({.gpu = &gpu, .replica = i});
  for (const nvml::MigProfile& profile : gpu.mig_profiles) {
    for (const nvml::MigPlacement placement : profile.placements) parts.push_back({&gpu, &profile, placement});
  }
  return parts;
}

std::optional<GpuPart> FindPart(const NodeState& state, std::string_view device) {
  const NodeGpu* gpu = state.FindGpu(GpuNameOf(device));
  if (gpu == nullptr) return std::nullopt;
  if (!gpu->mig_enabled) {
    const GpuPart part{
        .gpu = gpu,
        .replica = device == gpu->name() ? std::nullopt : ParseWholeNumber(device.substr(device.rfind('-') + 1))};
    return part.name() == device ? std::optional(part) : std::nullopt;
  }
  for (const GpuPart& part : PartsOf(*gpu)) {
    if (part.name() == device) return part;
  }
  return std::nullopt;
}

bool IsOnOffer(const NodeGpu& gpu, std::string_view device) {
  return std::ranges::any_of(PartsOf(gpu), [&](const GpuPart& part) { return part.name() == device; });
}

const nvml::MigInstance* InstanceAt(const GpuPart& part, std::span<const nvml::MigInstance> instances) {
  for (const nvml::MigInstance& instance : instances) {
    if (part.Is(instance) && !instance.uuid.empty() && instance.subdivisions.empty()) return &instance;
  }
  return nullptr;
}

Result<ContainerEdits> EditsFor(const Host& host, const DriverFiles& driver, const NodeGpu& gpu,
                                const nvml::MigInstance* instance) {
  ContainerEdits edits{.nodes = {gpu.device_node}};
  if (!gpu.mig_enabled) edits.nodes.insert(edits.nodes.end(), gpu.graphics_nodes.begin(), gpu.graphics_nodes.end());
  if (instance == nullptr) return edits;
  const auto nodes = MigDeviceNodes(host, driver, gpu.minor, instance->gpu_instance, instance->compute_instance);
  if (!nodes) return std::unexpected(nodes.error());
  edits.nodes.insert(edits.nodes.end(), nodes->begin(), nodes->end());
  return edits;
}

void AddToPool(const NodeGpu& gpu, const nvml::Versions& versions, std::span<const nvml::MigInstance> instances,
               const dra::Features& features, dra::Pool& pool) {
  const std::vector<GpuPart> parts = PartsOf(gpu);
  if (gpu.mig_enabled && features.counters && !parts.empty()) pool.counters.push_back(TotalsOf(parts));
  // By these counters, quotas count a replica as its fraction of the GPU.
  const auto replicas = [&](int count) {
    api::CounterSet set{.name = gpu.name() + "-counter-set"};
    set.counters["replicas"] = Quantity::Units(count);
    return set;
  };
  if (gpu.replicas > 1 && features.counters) pool.counters.push_back(replicas(gpu.replicas));
  const bool on_demand = features.counters && !gpu.has_layout && !gpu.single_strategy;
  for (const GpuPart& part : parts) {
    api::Device device{.name = part.name(), .attributes = AttributesOf(part, versions), .taints = TaintsOf(gpu)};
    if (part.profile == nullptr) {
      DescribeWhole(gpu, features.consumable_capacity && !part.replica, device);
      if (part.replica && features.counters) device.consumes = {replicas(1)};
    } else {
      const nvml::MigInstance* instance = InstanceAt(part, instances);
      if (!on_demand && instance == nullptr) continue;
      if (!on_demand) device.attributes["uuid"] = instance->uuid;
      DescribeMig(*part.profile, device);
      if (features.counters) device.consumes = {CountersOf(part, 1)};
    }
    if (gpu.fault) pool.broken.insert(device.name);
    pool.devices.push_back(std::move(device));
  }
}

}  // namespace berth::agent::plugin
