#include "scheduler/web/cells.h"

#include <algorithm>

namespace berth::web {
namespace {

constexpr int64_t kMostPluginCells = 128;

const core::Tenant* UserOf(const core::NodeView& node, const devices::DeviceState& device) {
  const core::Tenant* of_a_part = nullptr;
  for (const core::Tenant& tenant : node.tenants) {
    for (const std::string& id : tenant.devices) {
      if (id == device.id) return &tenant;
      // Drivers name a partition after its device, as in gpu-0-mig-1g-0.
      if (of_a_part == nullptr && id.starts_with(device.id) && id[device.id.size()] == '-') of_a_part = &tenant;
    }
  }
  return of_a_part;
}

void AddPluginCells(const core::NodeView& node, std::vector<Cell>& cells) {
  const int64_t count = std::min(node.plugin_accelerators / kWholeDevice, kMostPluginCells);
  const int64_t taken = std::min((node.plugin_accelerators - node.free_plugin_accelerators) / kWholeDevice, count);
  int64_t made = 0;
  for (const core::Tenant& tenant : node.tenants) {
    if (!tenant.devices.empty()) continue;
    for (int64_t left = tenant.accelerators; left > 0 && made < taken; left -= kWholeDevice, ++made) {
      cells.push_back({.tenant = &tenant, .used = kWholeDevice});
    }
  }
  for (; made < count; ++made) cells.push_back({.used = made < taken ? kWholeDevice : 0});
}

}  // namespace

std::vector<Cell> CellsOf(const core::NodeView& node) {
  std::vector<Cell> cells;
  for (const devices::DeviceState& device : node.devices) {
    if (device.partition) continue;
    const int64_t used = kWholeDevice - device.free;
    cells.push_back({.device = &device, .tenant = used > 0 ? UserOf(node, device) : nullptr, .used = used});
  }
  AddPluginCells(node, cells);
  return cells;
}

Tally TallyOf(std::span<const core::NodeView> nodes) {
  Tally tally;
  for (const core::NodeView& node : nodes) {
    int64_t total = node.plugin_accelerators;
    int64_t unused = node.free_plugin_accelerators;
    int64_t usable = unused;
    for (const devices::DeviceState& device : node.devices) {
      if (device.partition) continue;
      total += kWholeDevice;
      unused += device.free;
      if (!device.taint) usable += device.free;
    }
    if (!node.open) usable = 0;
    tally.allocated += total - unused;
    tally.free += usable;
    tally.unavailable += unused - usable;
    if (usable < total) tally.scattered += usable;
  }
  return tally;
}

}  // namespace berth::web
