#include "model/tuning/settings.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>

#include "model/tuning/kernel_args.h"

namespace berth::tuning {
namespace {

using Settings = std::vector<Setting>;

constexpr std::string_view kRpsSysctl = "net.core.rps_default_mask";

std::string CpuFile(std::string_view name) { return fmt::format("/sys/devices/system/cpu/{}", name); }

void AddSysctls(const Profile& profile, Settings& settings) {
  for (const auto& [name, value] : SysctlsOf(profile)) {
    settings.push_back({.path = SysctlPath(name),
                        .value = value,
                        .need = profile.sysctls.contains(name) ? Need::kRequired : Need::kIfPresent,
                        .form = name == kRpsSysctl ? Form::kMask : Form::kText});
  }
}

void AddPower(const Profile& profile, const Hardware* hardware, Settings& settings) {
  for (const auto& [path, khz] : FrequencyLimitsOf(profile)) settings.push_back({path, khz, Need::kIfAccepted});
  // The runtime then sets these for each pod.
  if (profile.per_pod_power) return;
  settings.push_back({CpuFile("cpufreq/policy*/scaling_governor"), "performance"});
  settings.push_back({CpuFile("cpu*/power/energy_perf_bias"), "0", Need::kIfAccepted});
  settings.push_back({CpuFile("intel_pstate/min_perf_pct"), "100", Need::kIfAccepted});
  settings.push_back({CpuFile("cpu*/power/pm_qos_resume_latency_us"), std::to_string(IdleLatencyLimitUs(hardware))});
}

void AddHousekeeping(const Profile& profile, const CpuSet& cpus, Settings& settings) {
  const std::string mask = cpus.ToMask();
  settings.push_back({"/sys/devices/virtual/workqueue/cpumask", mask, Need::kIfPresent, Form::kMask});
  settings.push_back({"/sys/devices/virtual/workqueue/*/cpumask", mask, Need::kIfAccepted, Form::kMask});
  settings.push_back({"/sys/bus/workqueue/devices/writeback/cpumask", mask, Need::kIfAccepted, Form::kMask});
  // Otherwise the interrupts belong to the runtime and irqbalance, which move them for each pod.
  if (!profile.move_irqs) return;
  settings.push_back({"/proc/irq/default_smp_affinity", mask, Need::kIfPresent, Form::kMask});
  settings.push_back({"/proc/irq/*/smp_affinity", mask, Need::kIfAccepted, Form::kWithinMask, true});
}

void AddPacketSteering(const Profile& profile, Settings& settings) {
  if (!profile.rps) return;
  const std::string mask = profile.reserved.ToMask();
  settings.push_back({"/sys/devices/virtual/net/*/queues/rx-*/rps_cpus", mask, Need::kIfAccepted, Form::kMask, true});
  settings.push_back({"/sys/class/net/*/device/net/*/queues/rx-*/rps_cpus",
                      profile.physical_rps ? mask : CpuSet().ToMask(), Need::kIfAccepted, Form::kMask, true});
}

bool Matches(const NetDevice& wanted, const machine::PciDevice& nic, const std::string& interface) {
  const bool negated = wanted.name.starts_with('!');
  const bool named = wanted.name.empty() ||
                     (fnmatch(wanted.name.substr(negated ? 1 : 0).c_str(), interface.c_str(), 0) == 0) != negated;
  return named && wanted.vendor.value_or(nic.vendor) == nic.vendor && wanted.device.value_or(nic.device) == nic.device;
}

}  // namespace

std::string SysctlPath(std::string name) {
  std::ranges::replace(name, '.', '/');
  return "/proc/sys/" + name;
}

StringMap<std::string> BuiltInSysctls(const Profile& profile) {
  StringMap<std::string> sysctls = {{"kernel.hung_task_timeout_secs", "600"},
                                    {"kernel.nmi_watchdog", "0"},
                                    {"kernel.timer_migration", "1"},
                                    {"net.ipv4.tcp_fastopen", "3"},
                                    {"vm.dirty_background_ratio", "3"},
                                    {"vm.dirty_ratio", "10"},
                                    {"vm.stat_interval", "10"},
                                    {"vm.swappiness", "10"}};
  // The kernel keeps each of these limits either as a ratio or in bytes.
  for (const std::string limit : {"vm.dirty_", "vm.dirty_background_"}) {
    if (profile.sysctls.contains(limit + "bytes")) sysctls.erase(limit + "ratio");
  }
  if (profile.real_time) sysctls["kernel.sched_rt_runtime_us"] = "-1";
  return sysctls;
}

StringMap<std::string> SysctlsOf(const Profile& profile) {
  StringMap<std::string> sysctls = profile.sysctls;
  sysctls.merge(BuiltInSysctls(profile));
  // A real-time kernel has none of these.
  if (profile.kernel != KernelType::kRealTime) {
    sysctls.insert({{"kernel.numa_balancing", "0"}, {"net.core.busy_poll", "50"}, {"net.core.busy_read", "50"}});
  }
  if (profile.rps) sysctls.emplace(kRpsSysctl, profile.reserved.ToMask());
  return sysctls;
}

StringMap<std::string> FrequencyLimitsOf(const Profile& profile) {
  StringMap<std::string> limits;
  if (!profile.frequencies) return limits;
  for (const int cpu : profile.isolated | profile.reserved) {
    limits[CpuFile(fmt::format("cpufreq/policy{}/scaling_max_freq", cpu))] = std::to_string(
        profile.isolated.contains(cpu) ? profile.frequencies->isolated_khz : profile.frequencies->reserved_khz);
  }
  return limits;
}

Settings SettingsOf(const Profile& profile, const Hardware* hardware) {
  Settings settings;
  AddSysctls(profile, settings);
  settings.push_back({"/sys/kernel/mm/transparent_hugepage/enabled", "never"});
  settings.push_back({"/sys/kernel/mm/ksm/run", "0"});
  settings.push_back({"/sys/devices/system/machinecheck/machinecheck*/ignore_ce", "1", Need::kIfAccepted});
  AddPower(profile, hardware, settings);
  if (hardware != nullptr) AddHousekeeping(profile, HousekeepingCpus(profile, *hardware), settings);
  AddPacketSteering(profile, settings);
  for (const HugePages& pages : profile.pages) {
    if (!pages.node) continue;
    settings.push_back({fmt::format("/sys/devices/system/node/node{}/hugepages/hugepages-{}kB/nr_hugepages",
                                    *pages.node, pages.size.kib),
                        std::to_string(pages.count), Need::kByNextBoot});
  }
  for (const auto& [path, value] : profile.sysfs) settings.push_back({path, value, Need::kRequired});
  // Last, since a CPU takes some of its files with it.
  for (const int cpu : profile.offlined)
    settings.push_back({CpuFile(fmt::format("cpu{}/online", cpu)), "0", Need::kRequired});
  return settings;
}

std::vector<Service> ServicesOf(const Profile& profile) {
  // The firmware updater can set off system management interrupts, which stop every CPU.
  return {{"fwupd-refresh.timer", false}, {"stalld", profile.real_time}};
}

std::vector<std::string> InterfacesToNarrow(const Profile& profile, const machine::Machine& machine) {
  std::vector<std::string> interfaces;
  if (!profile.user_level_networking) return interfaces;
  for (const machine::PciDevice& nic : machine.nics) {
    for (const std::string& interface : nic.interfaces) {
      const auto matches = [&](const NetDevice& wanted) { return Matches(wanted, nic, interface); };
      if (profile.net_devices.empty() || std::ranges::any_of(profile.net_devices, matches))
        interfaces.push_back(interface);
    }
  }
  return interfaces;
}

int64_t IdleLatencyLimitUs(const Hardware* hardware) {
  constexpr int64_t kUsualLimit = 3;
  // To the kernel, zero means no limit.
  return hardware == nullptr ? kUsualLimit : std::max<int64_t>(1, hardware->c1_latency_us.value_or(kUsualLimit));
}

}  // namespace berth::tuning
