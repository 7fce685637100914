#include "agent/discovery.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "base/cpu_set.h"
#include "base/quantity.h"
#include "tools/cmdline/report.h"

namespace berth::agent {
namespace {

using Document = nlohmann::json;

std::string CpuList(const std::vector<int>& cpus) {
  CpuSet set;
  for (const int cpu : cpus) set.Add(cpu);
  return set.ToList();
}

size_t SocketsOf(const machine::Machine& machine) {
  std::set<int> sockets;
  for (const machine::Core& core : machine.cores) sockets.insert(core.socket);
  return sockets.size();
}

std::string PageName(int64_t bytes) { return Quantity::Units(bytes).ToString(Quantity::Format::kBinarySi); }

std::string Gibibytes(int64_t bytes) { return fmt::format("{:.1f} GiB", static_cast<double>(bytes) / (1U << 30U)); }

std::string PlaceText(const machine::PciDevice& device) {
  const std::string numa = device.numa_node ? fmt::format(", NUMA node {}", *device.numa_node) : "";
  return fmt::format("{} under {}{}", device.address, device.root, numa);
}

void AddMachineLines(const machine::Machine& machine, std::vector<std::string>& lines) {
  lines.push_back(
      fmt::format("Machine: {} ({})", machine.product.empty() ? "unnamed" : machine.product, machine.architecture));
  lines.push_back(fmt::format("CPUs: {} (cores: {}, sockets: {}){}{}", machine.Cpus().size(), machine.cores.size(),
                              SocketsOf(machine), machine.cpu_model.empty() ? "" : ", ", machine.cpu_model));
  for (const machine::NumaNode& node : machine.numa_nodes) {
    lines.push_back(fmt::format("NUMA node {}: CPUs {}, {}", node.id, node.cpus.empty() ? "none" : CpuList(node.cpus),
                                Gibibytes(node.memory_bytes)));
    for (const auto& [size, count] : node.hugepages) {
      if (count > 0) lines.back() += fmt::format(", {} huge pages of {}", count, PageName(size));
    }
  }
  for (const machine::PciDevice& nic : machine.nics) {
    std::vector<std::string> names = nic.interfaces;
    names.insert(names.end(), nic.rdma_devices.begin(), nic.rdma_devices.end());
    if (names.empty()) names.emplace_back("without a driver");
    lines.push_back(fmt::format("NIC {}: {}", fmt::join(names, ", "), PlaceText(nic)));
  }
  if (!machine.nvswitches.empty()) lines.push_back(fmt::format("NVSwitches: {}", machine.nvswitches.size()));
}

void AddGpuLines(const nvml::Gpu& gpu, const machine::PciDevice* place, std::vector<std::string>& lines) {
  lines.push_back(fmt::format("{}: {}, {}, {}", gpu.name(), gpu.product, Gibibytes(gpu.memory_bytes), gpu.uuid));
  lines.push_back(fmt::format("  {}, NVLink island {}", place ? PlaceText(*place) : gpu.pci_address, gpu.island));
  if (!gpu.clique.empty()) lines.back() += ", clique " + gpu.clique;
  if (!gpu.fabric_problem.empty()) lines.push_back("  " + gpu.fabric_problem);
  if (gpu.mig_enabled) lines.emplace_back("  MIG profiles:");
  for (const nvml::MigProfile& profile : gpu.mig_profiles) lines.back() += " " + profile.name;
}

Document PlaceJson(const machine::PciDevice& device) {
  return {{"address", device.address},
          {"id", fmt::format("{:04x}:{:04x}", device.vendor, device.device)},
          {"numaNode", device.numa_node ? Document(*device.numa_node) : Document()},
          {"pcieRoot", device.root},
          {"bridges", device.bridges}};
}

Document NumaJson(const machine::NumaNode& node) {
  Document hugepages = Document::object();
  for (const auto& [size, count] : node.hugepages) hugepages[PageName(size)] = count;
  Document distances = Document::object();
  for (const auto& [id, distance] : node.distances) distances[std::to_string(id)] = distance;
  return {{"id", node.id},
          {"cpus", CpuList(node.cpus)},
          {"memoryBytes", node.memory_bytes},
          {"hugepages", hugepages},
          {"distances", distances}};
}

Document GpuJson(const nvml::Gpu& gpu, const machine::PciDevice* place) {
  Document nvlinks = Document::object();
  for (const auto& [uuid, peer] : gpu.peers) {
    if (peer.nvlinks > 0) nvlinks[uuid] = peer.nvlinks;
  }
  Document profiles = Document::array();
  for (const nvml::MigProfile& profile : gpu.mig_profiles) profiles.push_back(profile.name);
  return {{"name", gpu.name()},
          {"index", gpu.index},
          {"uuid", gpu.uuid},
          {"product", gpu.product},
          {"architecture", gpu.architecture},
          {"computeCapability", fmt::format("{}.{}", gpu.compute_major, gpu.compute_minor)},
          {"memoryBytes", gpu.memory_bytes},
          {"pci", PlaceJson(place ? *place : machine::PciDevice{.address = gpu.pci_address})},
          {"nvlinks", nvlinks},
          {"nvlinkIsland", gpu.island},
          {"clique", gpu.clique},
          {"mig", {{"capable", gpu.mig_capable}, {"enabled", gpu.mig_enabled}, {"profiles", profiles}}}};
}

}  // namespace

std::string DiscoveryText(const Discovery& found) {
  std::vector<std::string> lines;
  AddMachineLines(found.machine, lines);
  if (const auto& versions = found.versions) {
    lines.push_back(
        fmt::format("Driver: {}, CUDA {}.{}", versions->driver, versions->cuda_major, versions->cuda_minor));
  }
  for (const nvml::Gpu& gpu : found.survey.gpus) AddGpuLines(gpu, found.machine.FindGpu(gpu.pci_address), lines);
  if (found.why_no_gpu.empty()) {
    lines.insert(lines.end(), found.survey.failures.begin(), found.survey.failures.end());
  } else {
    lines.push_back("No GPU found: " + found.why_no_gpu);
    for (const machine::PciDevice& gpu : found.machine.gpus) lines.push_back("  " + PlaceText(gpu));
  }
  std::string text;
  for (const std::string& line : lines) text += cmdline::Printable(line) + "\n";
  return text;
}

std::string DiscoveryJson(const Discovery& found) {
  const machine::Machine& machine = found.machine;
  Document all = {{"product", machine.product},
                  {"architecture", machine.architecture},
                  {"cpus",
                   {{"model", machine.cpu_model},
                    {"count", machine.Cpus().size()},
                    {"cores", machine.cores.size()},
                    {"sockets", SocketsOf(machine)},
                    {"online", CpuList(machine.Cpus())}}},
                  {"nvswitches", machine.nvswitches.size()},
                  {"gpuErrors", found.survey.failures}};
  for (const char* list : {"numaNodes", "nics", "pciGpus", "gpus"}) all[list] = Document::array();
  for (const machine::NumaNode& node : machine.numa_nodes) all["numaNodes"].push_back(NumaJson(node));
  for (const machine::PciDevice& nic : machine.nics) {
    all["nics"].push_back({{"pci", PlaceJson(nic)}, {"interfaces", nic.interfaces}, {"rdmaDevices", nic.rdma_devices}});
  }
  for (const machine::PciDevice& gpu : machine.gpus) all["pciGpus"].push_back(PlaceJson(gpu));
  for (const nvml::Gpu& gpu : found.survey.gpus) all["gpus"].push_back(GpuJson(gpu, machine.FindGpu(gpu.pci_address)));
  if (const auto& versions = found.versions) {
    all["driver"] = {{"version", versions->driver},
                     {"cuda", fmt::format("{}.{}", versions->cuda_major, versions->cuda_minor)}};
  }
  if (!found.why_no_gpu.empty()) all["noGpuReason"] = found.why_no_gpu;
  return all.dump(2, ' ', false, Document::error_handler_t::replace) + "\n";
}

}  // namespace berth::agent
