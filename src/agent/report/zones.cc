#include "agent/report/zones.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "base/quantity.h"

namespace berth::agent {
namespace {

void CountCpus(const machine::Machine& machine, const Assignables& allocatable, const std::vector<Assignment>& assigned,
               Zones& zones) {
  if (allocatable.cpus.empty()) return;
  const std::set<int> offered(allocatable.cpus.begin(), allocatable.cpus.end());
  std::set<int> taken;
  for (const Assignment& each : assigned) taken.insert(each.cpus.begin(), each.cpus.end());
  for (const machine::NumaNode& node : machine.numa_nodes) {
    for (const int cpu : node.cpus) {
      ZoneAmounts& cpus = zones[node.id]["cpu"];
      ++cpus.capacity;
      cpus.allocatable += offered.contains(cpu);
      cpus.available += offered.contains(cpu) && !taken.contains(cpu);
    }
  }
}

int64_t InstalledBytes(const machine::NumaNode& node, std::string_view resource) {
  for (const auto& [size, count] : node.hugepages) {
    if (resource == "hugepages-" + Quantity::Units(size).ToString(Quantity::Format::kBinarySi)) return size * count;
  }
  return resource == "memory" ? node.memory_bytes : 0;
}

void CountMemory(const machine::Machine& machine, const Assignables& allocatable,
                 const std::vector<Assignment>& assigned, Zones& zones) {
  for (const MemoryBlock& block : allocatable.memory) {
    for (const machine::NumaNode& node : machine.numa_nodes) {
      if (block.numa_nodes != std::vector{node.id}) continue;
      zones[node.id][block.resource] = {std::max(block.bytes, InstalledBytes(node, block.resource)), block.bytes,
                                        block.bytes};
    }
  }
  for (const Assignment& each : assigned) {
    for (const MemoryBlock& block : each.memory) {
      // The kubelet fills a block's nodes in order.
      int64_t rest = block.bytes;
      for (const int node : block.numa_nodes) {
        ZoneAmounts* memory = zones.contains(node) ? Find(zones[node], block.resource) : nullptr;
        if (!memory) continue;
        const int64_t here = std::min(rest, memory->available);
        memory->available -= here;
        rest -= here;
      }
    }
  }
}

void CountDevices(const Assignables& allocatable, const std::vector<Assignment>& assigned, Zones& zones) {
  struct Use {
    int node = 0;
    bool offered = false;
    bool taken = false;
  };
  std::map<std::pair<std::string, std::string>, Use> devices;
  const auto note = [&](const Assignables& some, bool Use::* mark) {
    for (const PluginDevice& device : some.devices) {
      if (device.numa_nodes.empty() || !zones.contains(device.numa_nodes.front())) continue;
      devices.try_emplace({device.resource, device.id}, Use{.node = device.numa_nodes.front()}).first->second.*mark =
          true;
    }
  };
  note(allocatable, &Use::offered);
  for (const Assignment& each : assigned) note(each, &Use::taken);
  for (const auto& [key, use] : devices) {
    // So that a node without any shows that it has none.
    for (auto& [node, resources] : zones) resources.try_emplace(key.first);
    ZoneAmounts& amounts = zones[use.node][key.first];
    ++amounts.capacity;
    amounts.allocatable += use.offered;
    amounts.available += use.offered && !use.taken;
  }
}

}  // namespace

Zones CountZones(const machine::Machine& machine, const Assignables& allocatable,
                 const std::vector<Assignment>& assigned) {
  Zones zones;
  for (const machine::NumaNode& node : machine.numa_nodes) zones.try_emplace(node.id);
  CountCpus(machine, allocatable, assigned, zones);
  CountMemory(machine, allocatable, assigned, zones);
  CountDevices(allocatable, assigned, zones);
  return zones;
}

}  // namespace berth::agent
