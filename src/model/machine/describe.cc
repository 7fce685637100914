#include "model/machine/describe.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>

#include "base/text.h"

namespace berth::machine {
namespace {

constexpr uint16_t kNvidia = 0x10de;
// The high byte of a PCI class, and a whole class.
constexpr unsigned kNetworkClass = 0x02;
constexpr unsigned kDisplayClass = 0x03;
constexpr unsigned kOtherBridgeClass = 0x0680;

std::vector<hwloc_obj_t> ObjectsOf(hwloc_topology_t topology, hwloc_obj_type_t type) {
  std::vector<hwloc_obj_t> objects;
  for (hwloc_obj_t each = nullptr; (each = hwloc_get_next_obj_by_type(topology, type, each));) objects.push_back(each);
  return objects;
}

std::vector<int> MembersOf(hwloc_const_bitmap_t set) {
  std::vector<int> members;
  if (hwloc_bitmap_weight(set) < 0) return members;
  for (int each = -1; (each = hwloc_bitmap_next(set, each)) >= 0;) members.push_back(each);
  return members;
}

// From the object, or the nearest above it that has it.
std::string InfoOf(hwloc_obj_t object, const char* name) {
  for (; object; object = object->parent) {
    if (const char* value = hwloc_obj_get_info_by_name(object, name)) return std::string(Trimmed(value));
  }
  return {};
}

int NumberOf(hwloc_obj_t object) {
  return static_cast<int>(object->os_index == HWLOC_UNKNOWN_INDEX ? object->logical_index : object->os_index);
}

std::map<int, int> DistancesFrom(hwloc_topology_t topology, hwloc_obj_t node) {
  std::map<int, int> distances;
  unsigned count = 1;
  hwloc_distances_s* matrix = nullptr;
  hwloc_distances_get_by_type(topology, HWLOC_OBJ_NUMANODE, &count, &matrix, HWLOC_DISTANCES_KIND_MEANS_LATENCY, 0);
  if (!matrix) return distances;
  const int row = hwloc_distances_obj_index(matrix, node);
  for (unsigned column = 0; row >= 0 && column < matrix->nbobjs; ++column) {
    distances[NumberOf(matrix->objs[column])] = static_cast<int>(matrix->values[row * matrix->nbobjs + column]);
  }
  hwloc_distances_release(topology, matrix);
  return distances;
}

std::vector<NumaNode> DescribeNumaNodes(hwloc_topology_t topology) {
  std::vector<hwloc_obj_t> objects = ObjectsOf(topology, HWLOC_OBJ_NUMANODE);
  std::ranges::sort(objects, {}, NumberOf);
  std::vector<NumaNode> nodes;
  std::vector<int> placed;
  for (hwloc_obj_t object : objects) {
    const auto& memory = object->attr->numanode;
    NumaNode node{.id = NumberOf(object),
                  .cpus = MembersOf(object->cpuset),
                  .memory_bytes = static_cast<int64_t>(memory.local_memory),
                  .distances = DistancesFrom(topology, object)};
    // hwloc gives a node of memory alone the CPUs near it. The kernel numbers those that own CPUs first.
    std::erase_if(node.cpus, [&](int cpu) { return std::ranges::count(placed, cpu) > 0; });
    placed.insert(placed.end(), node.cpus.begin(), node.cpus.end());
    // The first is the ordinary page.
    for (unsigned i = 1; i < memory.page_types_len; ++i) {
      node.hugepages[static_cast<int64_t>(memory.page_types[i].size)] =
          static_cast<int64_t>(memory.page_types[i].count);
    }
    nodes.push_back(std::move(node));
  }
  return nodes;
}

Core DescribeCore(hwloc_obj_t object, const std::vector<NumaNode>& nodes) {
  Core core{.cpus = MembersOf(object->cpuset)};
  std::optional<int> cache;
  for (hwloc_obj_t above = object->parent; above; above = above->parent) {
    if (hwloc_obj_type_is_dcache(above->type)) cache = static_cast<int>(above->logical_index);
    if (above->type == HWLOC_OBJ_PACKAGE) core.socket = NumberOf(above);
  }
  core.cache = cache.value_or(core.socket);
  for (const NumaNode& node : nodes) {
    if (std::ranges::binary_search(node.cpus, hwloc_bitmap_first(object->cpuset))) core.numa_node = node.id;
  }
  return core;
}

std::string AddressOf(const hwloc_obj_attr_u::hwloc_pcidev_attr_s& pci) {
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain, pci.bus, pci.dev, pci.func);
}

PciDevice DescribePciDevice(hwloc_obj_t object, const std::vector<NumaNode>& nodes) {
  const auto& pci = object->attr->pcidev;
  PciDevice device{.address = AddressOf(pci), .vendor = pci.vendor_id, .device = pci.device_id};
  hwloc_obj_t above = object->parent;
  for (; hwloc_obj_type_is_io(above->type); above = above->parent) {
    if (above->type != HWLOC_OBJ_BRIDGE) continue;
    const auto& bridge = above->attr->bridge;
    if (bridge.upstream_type == HWLOC_OBJ_BRIDGE_PCI) {
      device.bridges.insert(device.bridges.begin(), AddressOf(bridge.upstream.pci));
    } else {
      device.root = fmt::format("pci{:04x}:{:02x}", bridge.downstream.pci.domain, bridge.downstream.pci.secondary_bus);
    }
  }
  const std::vector<int> near = MembersOf(above->cpuset);
  for (const NumaNode& node : nodes) {
    if (!near.empty() && std::ranges::includes(node.cpus, near)) device.numa_node = node.id;
  }
  for (hwloc_obj_t child = object->io_first_child; child; child = child->next_sibling) {
    if (child->type != HWLOC_OBJ_OS_DEVICE || !child->name) continue;
    if (child->attr->osdev.type == HWLOC_OBJ_OSDEV_NETWORK) device.interfaces.emplace_back(child->name);
    if (child->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS) device.rdma_devices.emplace_back(child->name);
  }
  return device;
}

void DescribePci(hwloc_topology_t topology, Machine& machine) {
  for (hwloc_obj_t object : ObjectsOf(topology, HWLOC_OBJ_PCI_DEVICE)) {
    PciDevice device = DescribePciDevice(object, machine.numa_nodes);
    const unsigned kind = object->attr->pcidev.class_id;
    if (kind >> 8U == kNetworkClass || !device.interfaces.empty() || !device.rdma_devices.empty()) {
      machine.nics.push_back(std::move(device));
    } else if (device.vendor == kNvidia && kind >> 8U == kDisplayClass) {
      machine.gpus.push_back(std::move(device));
    } else if ((device.vendor == kNvidia && kind == kOtherBridgeClass) ||
               (object->subtype && object->subtype == std::string_view("NVSwitch"))) {
      machine.nvswitches.push_back(std::move(device));
    }
  }
  for (auto* devices : {&machine.nics, &machine.gpus, &machine.nvswitches}) {
    std::ranges::sort(*devices, {}, &PciDevice::address);
  }
}

}  // namespace

Machine Describe(hwloc_topology_t topology) {
  hwloc_obj_t cpu = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PU, 0);
  const auto number = [&](const char* name) {
    return static_cast<int>(ParseWholeNumber(InfoOf(cpu, name)).value_or(0));
  };
  Machine machine{.architecture = InfoOf(cpu, "Architecture"),
                  .product = InfoOf(cpu, "DMIProductName"),
                  .cpu_vendor = InfoOf(cpu, "CPUVendor"),
                  .cpu_model = InfoOf(cpu, "CPUModel"),
                  .cpu_family = number("CPUFamilyNumber"),
                  .cpu_model_number = number("CPUModelNumber"),
                  .numa_nodes = DescribeNumaNodes(topology)};
  for (hwloc_obj_t thread : ObjectsOf(topology, HWLOC_OBJ_PU)) {
    hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, thread);
    if (core && hwloc_bitmap_first(core->cpuset) != NumberOf(thread)) continue;
    machine.cores.push_back(DescribeCore(core ? core : thread, machine.numa_nodes));
  }
  std::ranges::sort(machine.cores, {}, &Core::cpus);
  DescribePci(topology, machine);
  return machine;
}

}  // namespace berth::machine
