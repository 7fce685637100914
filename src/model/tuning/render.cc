#include "model/tuning/render.h"

#include <nlohmann/json.hpp>

#include "model/tuning/kernel_args.h"
#include "model/tuning/kubelet_config.h"
#include "model/tuning/runtime.h"
#include "model/tuning/settings.h"

namespace berth::tuning {
namespace {

using nlohmann::json;

std::vector<std::string> WhatNeedsAMachine(const Profile& profile, const Hardware* hardware) {
  if (hardware != nullptr) {
    const bool decided = profile.per_pod_power || profile.frequencies || hardware->pmu_name;
    if (decided || PlatformOf(hardware->machine) != Platform::kIntel) return {};
    return {"intel_pstate, which is disable up to Cascade Lake and active after; only the running machine tells which"};
  }
  std::vector<std::string> left = {
      "the kernel arguments tuned.non_isolcpus and systemd.cpu_affinity, which list every CPU that is not isolated",
      "the kernel arguments for the CPU's vendor: iommu, intel_pstate or amd_pstate, mce, nmi_watchdog, C-states, idle",
      "the workqueue mask and systemd's CPU affinity"};
  if (profile.move_irqs) left.emplace_back("the IRQ mask");
  if (profile.user_level_networking) left.emplace_back("the NICs whose queues are reduced");
  left.emplace_back("the check that the machine has these CPUs and NUMA nodes, and memory for the hugepages");
  return left;
}

json RenderHugePages(const Profile& profile) {
  json all = json::array();
  for (const HugePages& pages : profile.pages) {
    json& entry = all.emplace_back();
    entry["size"] = pages.size.name;
    entry["count"] = pages.count;
    if (pages.node) entry["node"] = *pages.node;
  }
  return all;
}

void RenderCpuSets(const Profile& profile, const Hardware* hardware, json& out) {
  out["cpus"]["reserved"] = profile.reserved.ToList();
  out["cpus"]["isolated"] = profile.Shielded().ToList();
  if (!profile.offlined.empty()) out["cpus"]["offlined"] = profile.offlined.ToList();
  json& masks = out["masks"] = json::object();
  if (profile.rps) masks["rps"] = profile.reserved.ToMask();
  if (profile.move_irqs) masks["irqBanned"] = profile.Shielded().ToMask();
  if (hardware == nullptr) return;
  const CpuSet housekeeping = HousekeepingCpus(profile, *hardware);
  masks["workqueue"] = housekeeping.ToMask();
  if (profile.move_irqs) masks["irq"] = housekeeping.ToMask();
  out["cpus"]["housekeeping"] = housekeeping.ToList();
  out["systemd"]["cpuAffinity"] = housekeeping.ToList();
}

json RenderProfile(const Profile& profile, const Hardware* hardware, std::string_view runtime) {
  json out;
  out["kubeletConfig"] = KubeletConfigOf(profile);

  out["hugepages"] = RenderHugePages(profile);
  RenderCpuSets(profile, hardware, out);
  if (!profile.per_pod_power) {
    out["power"]["governor"] = "performance";
    out["power"]["maxCStateLatencyMicroseconds"] = IdleLatencyLimitUs(hardware);
  }

  for (const std::string_view thread : kUrgentThreads) out["fifoThreads"][std::string(thread)] = kUrgentThreadPriority;
  for (const auto& [unit, enabled] : ServicesOf(profile)) {
    out["systemd"]["units"][std::string(unit)] = enabled ? "enabled" : "disabled";
  }
  if (hardware != nullptr) {
    for (const std::string& name : InterfacesToNarrow(profile, hardware->machine)) {
      out["netQueues"][name] = profile.reserved.size();
    }
  }
  const bool crio = runtime == "crio";
  out["runtimeClass"] = RuntimeClassOf(profile, crio ? kCrioHandler : kContainerdHandler);
  if (crio) out["crioConfig"] = CrioConfigOf(profile);
  if (!crio) out["unavailable"].push_back(kNoPerPodControls);
  out["needsMachine"] = WhatNeedsAMachine(profile, hardware);
  return out;
}

}  // namespace

json Render(const NodeTuning& tuning, const Hardware* hardware, std::string_view runtime) {
  json out = tuning.profile ? RenderProfile(*tuning.profile, hardware, runtime) : json::object();
  out["profile"] = tuning.name();
  if (tuning.custom) out["tunedProfile"] = tuning.custom->name;
  out["kernelType"] = NameOf(tuning.kernel());
  out["kernelArgs"] = tuning.KernelArgs(hardware);
  out["sysctls"] = tuning.Sysctls();
  for (const Setting& setting : tuning.Settings(hardware)) {
    if (!setting.path.starts_with("/proc/sys/")) out["kernelFiles"][setting.path] = setting.value;
  }
  return out;
}

}  // namespace berth::tuning
