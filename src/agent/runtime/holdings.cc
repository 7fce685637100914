#include "agent/runtime/holdings.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "agent/node/state.h"

namespace berth::agent {

bool IsPartOf(const NodeGpu& gpu, std::span<const nvml::MigInstance> instances, std::string_view id) {
  const auto is_it = [&](const nvml::MigInstance& each) {
    return (!each.uuid.empty() && id.starts_with(each.uuid)) ||
           std::ranges::any_of(each.subdivisions, [&](const std::string& uuid) { return id.starts_with(uuid); });
  };
  return id.starts_with(gpu.uuid) || id.substr(0, id.find('/')) == fmt::format("nvidia{}", gpu.minor) ||
         std::ranges::any_of(instances, is_it);
}

bool Holdings::Have(const NodeGpu& gpu) const {
  return std::ranges::any_of(claimed_gpus,
                             [&](const std::string& device) { return GpuNameOf(device) == gpu.name(); }) ||
         std::ranges::any_of(plugin_devices,
                             [&](const PluginDevice& each) { return IsPartOf(gpu, gpu.instances, each.id); });
}

live::Task<Result<Holdings>> AskHoldings(kube::EventLoop& loop, const Host& host) {
  if (!host.Has(host.kubelet_root / "pod-resources/kubelet.sock")) co_return Holdings();
  Result<std::vector<Assignment>> assignments;
  live::Signal answered;
  const kube::Handle asking = AskAssignments(loop, host, [&](Result<std::vector<Assignment>> answer) {
    assignments = std::move(answer);
    answered.Fire();
  });
  co_await answered.Wait();
  if (!assignments) co_return std::unexpected(assignments.error());
  Holdings held;
  for (const Assignment& container : *assignments) {
    for (const std::string& claim : container.claims) held.claims.insert({.ns = container.ns, .name = claim});
    for (const auto& [driver, device] : container.claimed) {
      if (driver == kGpuDriver) held.claimed_gpus.insert(device);
    }
    held.plugin_devices.insert(held.plugin_devices.end(), container.devices.begin(), container.devices.end());
  }
  co_return held;
}

}  // namespace berth::agent
