#include "agent/usage/readings.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace berth::agent {
namespace {

std::optional<std::vector<ProcessReading>> ProcessesIn(const Host& host, const nvml::Sample& gpu,
                                                       const std::optional<nvml::MigInstance>& instance) {
  if (!gpu.processes) return std::nullopt;
  std::vector<ProcessReading> found;
  for (const nvml::Process& process : *gpu.processes) {
    if (instance && process.gpu_instance && process.gpu_instance != instance->gpu_instance) continue;
    std::string cgroups = host.Read(host.proc_folder / std::to_string(process.pid) / "cgroup").value_or("");
    // systemd spells a UID with underscores.
    std::ranges::replace(cgroups, '_', '-');
    found.push_back({process, std::move(cgroups)});
  }
  return found;
}

void ReadGpu(const Host& host, const GpuSamples& samples, const NodeGpu& gpu, std::vector<Holding> holdings,
             std::vector<DeviceReading>& readings) {
  const nvml::Sample& whole = samples.whole;
  for (const auto& [instance, sample] : samples.instances) {
    const uint32_t start = instance.placement.start;
    DeviceReading reading{
        .gpu = &gpu, .instance = instance, .sample = sample, .processes = ProcessesIn(host, whole, instance)};
    const auto profile = std::ranges::find(gpu.mig_profiles, instance.profile_id, &nvml::MigProfile::id);
    if (profile != gpu.mig_profiles.end()) {
      reading.profile = profile->name;
      reading.memory_bytes = profile->memory_bytes;
    }
    const auto is_here = [&](const Holding& each) { return each.mig_start == start; };
    std::ranges::copy_if(holdings, std::back_inserter(reading.holdings), is_here);
    std::erase_if(holdings, is_here);
    readings.push_back(std::move(reading));
  }
  if (!samples.instances.empty() && holdings.empty()) return;
  readings.push_back({.gpu = &gpu,
                      .memory_bytes = gpu.memory_bytes,
                      .sample = whole,
                      .processes = ProcessesIn(host, whole, std::nullopt),
                      .holdings = std::move(holdings)});
}

// The highest of all that shows work. Before Hopper, nothing measures a MIG instance that has a process.
std::optional<double> UtilizationOf(const DeviceReading& device) {
  const nvml::Sample& sample = device.sample;
  if (!sample.utilization && !sample.engine_active) {
    return device.processes && device.processes->empty() ? std::optional(0.0) : std::nullopt;
  }
  double most = std::max({sample.utilization.value_or(0), sample.engine_active.value_or(0),
                          sample.encoder_utilization.value_or(0), sample.decoder_utilization.value_or(0)});
  for (const ProcessReading& process : device.processes.value_or(std::vector<ProcessReading>())) {
    most = std::max<double>(most, process.utilization);
  }
  return most;
}

PodShare ShareByProcesses(const DeviceReading& device, const std::string& pod_uid) {
  double own_work = 0;
  double others_work = 0;
  bool stray_work = false;
  std::optional<int64_t> own_memory;
  bool unknown_memory = false;
  bool strays = false;
  for (const ProcessReading& process : *device.processes) {
    const auto runs_it = [&](const Holding& each) { return process.cgroups.contains(each.pod.uid); };
    if (process.cgroups.contains(pod_uid)) {
      own_work += process.utilization;
      own_memory = own_memory.value_or(0) + process.memory_bytes.value_or(0);
      unknown_memory = unknown_memory || !process.memory_bytes;
    } else if (std::ranges::any_of(device.holdings, runs_it)) {
      others_work += process.utilization;
    } else {
      // Such as the MPS server, to which the driver charges its clients' work.
      strays = true;
      stray_work = stray_work || process.utilization > 0;
    }
  }
  PodShare share;
  if (!unknown_memory && (own_memory || !strays)) share.memory_bytes = own_memory.value_or(0);
  const bool explained = device.sample.process_utilization && others_work > 0 && !stray_work;
  if (own_work > 0 || explained || UtilizationOf(device) == 0.0) share.utilization = std::min(own_work, 100.0);
  return share;
}

}  // namespace

GpuSamples TakeSamples(nvml::Library& library, const nvml::Gpu& gpu) {
  GpuSamples samples{.whole = library.SampleGpu(gpu.uuid)};
  if (!gpu.mig_enabled) return samples;
  for (const nvml::MigInstance& instance : library.MigInstances(gpu.uuid).value_or(std::vector<nvml::MigInstance>())) {
    samples.instances.emplace_back(instance, library.SampleMigInstance(gpu.uuid, instance));
  }
  return samples;
}

std::vector<DeviceReading> ReadDevices(const Host& host, const NodeState& state, const StringMap<GpuSamples>& samples,
                                       const std::vector<Holding>& holdings) {
  std::vector<DeviceReading> readings;
  for (const NodeGpu& gpu : state.gpus) {
    std::vector<Holding> here;
    std::ranges::copy_if(holdings, std::back_inserter(here),
                         [&](const Holding& each) { return each.gpu_uuid == gpu.uuid; });
    const GpuSamples* sampled = Find(samples, gpu.uuid);
    ReadGpu(host, sampled ? *sampled : GpuSamples(), gpu, std::move(here), readings);
  }
  return readings;
}

PodShare ShareOf(const DeviceReading& device, const std::string& pod_uid) {
  if (device.gpu->fault) return {};
  const bool alone = std::ranges::all_of(device.holdings, [&](const Holding& each) {
    return each.pod.uid == pod_uid && (device.instance || !each.mig_start);
  });
  if (!alone) return device.processes ? ShareByProcesses(device, pod_uid) : PodShare();
  PodShare share{.utilization = UtilizationOf(device)};
  if (device.gpu->is_numa_node) {
    // The GPU's own figure includes what earlier pods have left in the host's page cache.
    if (device.processes) share.memory_bytes = ShareByProcesses(device, pod_uid).memory_bytes;
    return share;
  }
  if (device.sample.memory_used_bytes) share.memory_bytes = static_cast<int64_t>(*device.sample.memory_used_bytes);
  return share;
}

}  // namespace berth::agent
