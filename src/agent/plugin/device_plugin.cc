#include "agent/plugin/device_plugin.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "agent/plugin/catalogue.h"
#include "agent/runtime/cdi.h"

namespace berth::agent::plugin {
namespace {

// The CDI file can change without notice.
constexpr Duration kRefreshPeriod = std::chrono::seconds(10);

}  // namespace

void DevicePlugin::Offer(std::set<std::string> withheld) {
  withheld_ = std::move(withheld);
  Refresh();
}

Result<> DevicePlugin::Published() const {
  if (!cdi_) return cdi_;
  for (const auto& [resource, server] : servers_) {
    if (Result<> registered = server.Registered(); !registered) return registered;
  }
  return {};
}

void DevicePlugin::Refresh() {
  timer_ = context_.loop.After(kRefreshPeriod, [this] { Refresh(); });
  const NodeState& state = context_.state;
  CdiSpec spec{.kind = kPluginCdiKind, .common = DriverEdits(state.driver)};
  StringMap<std::vector<ResourceServer::Device>> offers;
  for (const NodeGpu& gpu : state.gpus) {
    if (!gpu.offered()) continue;

    for (const GpuPart& part : PartsOf(gpu)) {
      const nvml::MigInstance* instance = InstanceAt(part, gpu.instances);
      if (gpu.mig_enabled && instance == nullptr) continue;
      const std::string& uuid = instance == nullptr ? gpu.uuid : instance->uuid;
      const Result<ContainerEdits> edits = EditsFor(context_.host, state.driver, gpu, instance);
      if (edits) spec.devices.emplace(uuid, *edits);
      const bool healthy = edits && gpu.healthy() && !withheld_.contains(gpu.name());
      offers[part.resource()].push_back(
          {.id = part.PluginId(instance), .healthy = healthy, .numa_node = gpu.numa_node});
    }
  }
  // Containers that restart need their devices even while none is offered.
  if (!spec.devices.empty()) cdi_ = WriteCdi(context_.host, "berth-device-plugin", spec);
  if (!cdi_) return;
  std::erase_if(servers_, [&](const auto& entry) { return !offers.contains(entry.first); });
  for (const auto& [resource, devices] : offers) {
    servers_.try_emplace(resource, context_, resource, devices).first->second.Update(devices);
  }
}

}  // namespace berth::agent::plugin
