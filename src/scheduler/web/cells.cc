#include "scheduler/web/cells.h"

#include <algorithm>
#include <utility>

namespace berth::web {
namespace {

constexpr int64_t kMostPluginCells = 128;

// Drivers name a partition after its device, as in gpu-0-mig-1g-0.
bool IsOn(const std::string& id, const devices::DeviceState& device) {
  return id.starts_with(device.id) && (id.size() == device.id.size() || id[device.id.size()] == '-');
}

std::vector<Cell::Part> PartsOf(const core::NodeView& node, const devices::DeviceState& device) {
  const int64_t used = kWholeDevice - device.free;
  std::vector<Cell::Part> parts;
  if (used <= 0) return parts;
  int64_t sum = 0;
  for (const core::Tenant& tenant : node.tenants) {
    int64_t own = 0;
    for (size_t i = 0; i < tenant.devices.size(); ++i) {
      if (IsOn(tenant.devices[i], device)) own += std::max<int64_t>(tenant.portions[i], 1);
    }
    if (own > 0) parts.push_back({.tenant = &tenant, .used = own});
    sum += own;
  }
  // Each portion was rounded.
  constexpr int64_t kSlack = 10;
  if (sum + kSlack < used || sum == 0) {
    parts.push_back({.used = used - sum});
    return parts;
  }
  int64_t left = used;
  for (Cell::Part& part : parts) {
    const int64_t stated = std::exchange(part.used, part.used * left / sum);
    sum -= stated;
    left -= part.used;
  }
  return parts;
}

void AddPluginCells(const core::NodeView& node, std::vector<Cell>& cells) {
  const int64_t count = std::min(node.plugin_accelerators / kWholeDevice, kMostPluginCells);
  const int64_t taken = std::min((node.plugin_accelerators - node.free_plugin_accelerators) / kWholeDevice, count);
  int64_t made = 0;
  for (const core::Tenant& tenant : node.tenants) {
    if (!tenant.devices.empty()) continue;
    for (int64_t left = tenant.accelerators; left > 0 && made < taken; left -= kWholeDevice, ++made) {
      cells.push_back({.parts = {{.tenant = &tenant, .used = kWholeDevice}}});
    }
  }
  for (; made < taken; ++made) cells.push_back({.parts = {{.used = kWholeDevice}}});
  for (; made < count; ++made) cells.emplace_back();
}

}  // namespace

std::vector<Cell> CellsOf(const core::NodeView& node) {
  std::vector<Cell> cells;
  for (const devices::DeviceState& device : node.devices) {
    if (!device.partition) cells.push_back({.device = &device, .parts = PartsOf(node, device)});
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
    if (!node.open || !node.restriction.empty()) usable = 0;
    tally.allocated += total - unused;
    tally.free += usable;
    tally.unavailable += unused - usable;
    if (usable < total) tally.scattered += usable;
  }
  return tally;
}

}  // namespace berth::web
