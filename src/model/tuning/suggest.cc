#include "model/tuning/suggest.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/quantity.h"
#include "model/tuning/hardware.h"
#include "model/tuning/profile_files.h"

namespace berth::tuning {
namespace {

using nlohmann::json;

// The cores, as the CPUs that will be online, in the order in which to reserve them.
std::vector<CpuSet> CoresToReserve(const machine::Machine& machine, const Wishes& wishes) {
  std::map<std::pair<int, int>, CpuSet> ordered;
  std::map<int, int> seen_on_node;
  for (const machine::Core& core : machine.cores) {
    const int rank = seen_on_node[core.numa_node]++;
    ordered[wishes.split_reserved ? std::pair(rank, core.numa_node) : std::pair(core.numa_node, rank)] =
        wishes.disable_smt ? CpuSet{core.cpus.front()} : SetOf(core.cpus);
  }
  std::vector<CpuSet> cores;
  cores.reserve(ordered.size());
  for (const auto& [place, cpus] : ordered) cores.push_back(cpus);
  return cores;
}

Result<json> SuggestCpus(const machine::Machine& machine, const Wishes& wishes) {
  constexpr size_t kCoresPerReserved = 16;
  const std::vector<CpuSet> cores = CoresToReserve(machine, wishes);
  if (cores.size() < 2)
    return Fail("the machine has a single core, and a profile needs one to reserve and one to isolate");
  std::set<int> nodes;
  for (const machine::Core& core : machine.cores) nodes.insert(core.numa_node);
  const size_t usual =
      std::min(std::max(cores.size() / kCoresPerReserved, wishes.split_reserved ? nodes.size() : 1), cores.size() - 1);
  const auto asked = static_cast<size_t>(wishes.reserved_cpus);

  CpuSet reserved;
  CpuSet isolated;
  for (size_t i = 0; i < cores.size(); ++i) {
    const bool wanted = asked == 0 ? i < usual : reserved.size() < asked;
    (wanted ? reserved : isolated) |= cores[i];
  }
  if (isolated.empty())
    return Fail(fmt::format("--reserved-cpus {} leaves none of the {} CPUs to isolate", asked, reserved.size()));
  if (asked != 0 && reserved.size() != asked) {
    return Fail(fmt::format("--reserved-cpus {} would split a core; {} makes whole cores", asked, reserved.size()));
  }
  json cpu;
  cpu["reserved"] = reserved.ToList();
  cpu["isolated"] = isolated.ToList();
  return cpu;
}

// The NUMA nodes of the devices that `near` names. Empty if the firmware does not say.
Result<std::set<int>> NodesNear(const machine::Machine& machine, std::string near) {
  if (near.empty() && machine.nics.empty() && machine.gpus.empty()) return std::set<int>();
  if (near.empty()) near = machine.nics.empty() ? "gpu" : "nic";
  std::set<int> nodes;
  bool found = false;
  const auto search = [&](const std::vector<machine::PciDevice>& devices, std::string_view kind) {
    for (const machine::PciDevice& device : devices) {
      const bool named =
          std::ranges::count(device.interfaces, near) + std::ranges::count(device.rdma_devices, near) > 0;
      if (!named && near != kind && near != device.address) continue;
      found = true;
      if (device.numa_node) nodes.insert(*device.numa_node);
    }
  };
  search(machine.nics, "nic");
  search(machine.gpus, "gpu");
  if (!found) return Fail(fmt::format("--near {}: the machine has no such device", near));
  return nodes;
}

// Null if there are none to suggest.
Result<json> SuggestHugePages(const machine::Machine& machine, const Wishes& wishes) {
  constexpr int64_t kLarge = int64_t{1} << 30;
  constexpr int64_t kSmall = int64_t{2} << 20;
  const Result<std::set<int>> near = NodesNear(machine, wishes.near);
  if (!near) return std::unexpected(near.error());
  const Result<Quantity> asked = Quantity::Parse(wishes.hugepages.empty() ? "0" : wishes.hugepages);
  if (!asked || asked->Value() < 0 || asked->Value() % kSmall != 0) {
    return Fail(fmt::format("--hugepages {}: must be a multiple of 2Mi, such as 8Gi", wishes.hugepages));
  }
  json hugepages;
  for (const machine::NumaNode& node : machine.numa_nodes) {
    if (node.cpus.empty() || (!near->empty() && !near->contains(node.id))) continue;
    const int64_t bytes = wishes.hugepages.empty() ? node.memory_bytes / 8 : asked->Value();
    const bool large = bytes >= kLarge && (wishes.hugepages.empty() || bytes % kLarge == 0);
    if (bytes < kSmall) continue;
    json& pages = hugepages["pages"].emplace_back();
    pages["size"] = large ? "1G" : "2M";
    pages["count"] = bytes / (large ? kLarge : kSmall);
    pages["node"] = node.id;
    hugepages["defaultHugepagesSize"] = large ? "1G" : "2M";
  }
  return hugepages;
}

}  // namespace

Result<json> Suggest(const machine::Machine& machine, const Wishes& wishes) {
  Result<json> cpu = SuggestCpus(machine, wishes);
  if (!cpu) return cpu;
  Result<json> hugepages = SuggestHugePages(machine, wishes);
  if (!hugepages) return hugepages;

  json profile;
  profile["apiVersion"] = kProfileV2;
  profile["kind"] = kProfileKind;
  profile["metadata"]["name"] = wishes.name;
  json& spec = profile["spec"];
  spec["cpu"] = *cpu;
  if (!hugepages->is_null()) spec["hugepages"] = *hugepages;
  const size_t equals = wishes.node_selector.find('=');
  spec["nodeSelector"][wishes.node_selector.substr(0, equals)] =
      equals == std::string::npos ? "" : wishes.node_selector.substr(equals + 1);
  spec["numa"]["topologyPolicy"] = wishes.topology_policy;
  spec["realTimeKernel"]["enabled"] = wishes.real_time_kernel;
  spec["workloadHints"]["realTime"] = wishes.power_mode != "default";
  spec["workloadHints"]["highPowerConsumption"] = wishes.power_mode == "ultra-low-latency";
  if (wishes.disable_smt) spec["additionalKernelArgs"].push_back("nosmt");
  if (wishes.user_level_networking) spec["net"]["userLevelNetworking"] = true;

  const Result<ProfileFiles> read = ParseProfiles(profile.dump(-1, ' ', false, json::error_handler_t::replace));
  if (!read) return Fail(read.error().message.substr(read.error().message.find(' ') + 1));
  const auto fits = CheckFit(read->profiles.front(), {.machine = machine});
  if (!fits) return std::unexpected(fits.error());
  return profile;
}

}  // namespace berth::tuning
