#include "agent/tuning/wanted.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "agent/node/containerd.h"
#include "base/text.h"
#include "model/tuning/kernel_args.h"
#include "model/tuning/runtime.h"
#include "model/tuning/safety.h"
#include "model/tuning/settings.h"

namespace berth::agent {
namespace {

using Items = std::vector<Item>;
using tuning::Profile;

// The name that a file goes by, however it was reached. Links in /sys must not lead a profile's own path astray.
Result<std::string> TruePath(const System& system, const std::string& path, bool profiles_own) {
  std::string resolved = system.host.Resolve(path);
  const bool allowed = profiles_own ? tuning::CheckSysfsPath(resolved).has_value()
                                    : resolved.starts_with(path.substr(0, path.find('/', 1) + 1));
  if (!allowed) return Fail(fmt::format("{} leads to {}, which a profile may not change", path, resolved));
  return resolved;
}

Result<Items> KernelFileItems(const System& system, const tuning::NodeTuning& target,
                              const std::vector<tuning::Setting>& settings) {
  Items items;
  StringMap<size_t> places;
  for (const tuning::Setting& setting : settings) {
    std::vector<std::string> paths = system.Glob(setting.path);
    // So that it is reported as missing.
    if (paths.empty()) paths.push_back(setting.path);
    for (const std::string& path : paths) {
      const Result<std::string> name = TruePath(system, path, target.NamesPath(setting.path));
      if (!name) return std::unexpected(name.error());
      Item item = KernelFile(*name, setting);
      const auto [place, added] = places.emplace(item.knob.name, items.size());
      if (added) items.emplace_back();
      items[place->second] = std::move(item);
    }
  }
  return items;
}

void AddUrgentThreads(const System& system, Items& items) {
  for (const std::string& path : system.Glob("/proc/*/stat")) {
    // "ID (NAME) STATE PARENT ...". The kernel's threads are the children of process 2.
    const std::string stat = system.Text(path);
    const std::vector<std::string_view> fields = WordsIn(stat);
    if (fields.size() < 4 || fields[3] != "2" || stat.rfind(')') + 1 != fields[0].size() + 1 + fields[1].size())
      continue;
    for (const std::string_view name : tuning::kUrgentThreads) {
      if (!fields[1].starts_with(fmt::format("({}/", name))) continue;
      items.push_back({.knob = {Knob::Kind::kPriority, std::string(fields[0])},
                       .value = std::to_string(tuning::kUrgentThreadPriority),
                       .need = tuning::Need::kIfAccepted,
                       .fleeting = true,
                       .family = fmt::format("the priority of {} threads", name)});
    }
  }
}

void AddUnitsAndQueues(const Profile& profile, const machine::Machine& machine, Items& items) {
  for (const auto& [unit, enabled] : tuning::ServicesOf(profile)) {
    items.push_back(
        {{Knob::Kind::kUnit, std::string(unit)}, enabled ? "enabled" : "disabled", tuning::Need::kIfAccepted});
  }
  for (const std::string& interface : tuning::InterfacesToNarrow(profile, machine)) {
    items.push_back(
        {{Knob::Kind::kChannels, interface}, std::to_string(profile.reserved.size()), tuning::Need::kIfAccepted});
  }
}

// What brings the settings back at the next boot, before the kubelet counts CPUs and hugepages. No shell reads these.
void AddBootFiles(const tuning::NodeTuning& target, const std::vector<tuning::Setting>& settings,
                  const KubeletSetup& kubelet, Items& items) {
  std::string sysctls;
  for (const auto& [name, value] : target.Sysctls()) sysctls += fmt::format("-{} = {}\n", name, value);
  items.push_back(OwnFile("/etc/sysctl.d/99-zz-berth-tuning.conf", sysctls));

  // systemd-tmpfiles takes the first line for a path, and here the last counts.
  StringMap<std::string> values;
  for (const tuning::Setting& setting : settings) {
    if (!setting.fleeting && !setting.path.starts_with("/proc/sys/")) values[setting.path] = setting.value;
  }
  std::string lines;
  for (const auto& [path, value] : values) lines += fmt::format("w- {} - - - - {}\n", path, value);
  // No container outlives a boot, and the hugepages in the saved state may have changed with it.
  for (const std::string& path : kubelet.StateFiles()) lines += fmt::format("r! \"{}\"\n", path);
  items.push_back(OwnFile("/etc/tmpfiles.d/berth-tuning.conf", lines));
}

// irqbalance's list of banned CPUs has one owner: the profile if it moves all interrupts, and otherwise CRI-O.
void AddIrqBalance(const System& system, const KubeletSetup& kubelet, const Profile& profile, Items& items) {
  if (!system.FindProgram("irqbalance")) return;
  if (profile.move_irqs) {
    items.push_back(
        OwnFile("/etc/systemd/system/irqbalance.service.d/zz-berth-tuning.conf",
                fmt::format("[Service]\nEnvironment=IRQBALANCE_BANNED_CPULIST={}\n", profile.Shielded().ToList())));
  } else if (UsesCrio(system) && kubelet.has_unit()) {
    constexpr std::string_view kUnit = "berth-irqbalance-reset.service";
    items.push_back(OwnFile(
        fmt::format("/etc/systemd/system/{}", kUnit),
        fmt::format(
            "[Unit]\nDescription=Forget the CPUs banned for pods of the last boot\nBefore=irqbalance.service\n\n"
            "[Service]\nType=oneshot\nRemainAfterExit=true\nExecStart=-/bin/sed -i "
            "s/^IRQBALANCE_BANNED_CPUS=.*/IRQBALANCE_BANNED_CPUS={}/ /etc/sysconfig/irqbalance "
            "/etc/default/irqbalance\n",
            profile.ovs_dpdk.ToMask())));
    items.push_back(OwnFile(kubelet.UnitDropIn("irqbalance"), fmt::format("[Unit]\nWants={0}\nAfter={0}\n", kUnit)));
  }
}

// The files that the kubelet and the runtime read only as they start.
void AddKubeletAndRuntime(const System& system, const KubeletSetup& kubelet, const Profile& profile, Wanted& wanted) {
  wanted.items = kubelet.Items(profile);
  if (UsesCrio(system)) {
    wanted.items.push_back(OwnFile("/etc/crio/crio.conf.d/99-berth-tuning.conf", tuning::CrioConfigOf(profile)));
  } else {
    wanted.warnings.emplace_back(tuning::kNoPerPodControls);
  }
  for (std::string& caveat : kubelet.Caveats()) wanted.warnings.push_back(std::move(caveat));
}

// The kubelet also counts CPUs and hugepages only as it starts. Empty if it need not start for them.
std::string KubeletFingerprint(const tuning::NodeTuning& target, const Items& files) {
  std::string read_at_start;
  if (target.profile) {
    read_at_start = target.profile->offlined.ToList();
    for (const tuning::HugePages& pages : target.profile->pages) {
      read_at_start += fmt::format(" {}:{}:{}", pages.size.name, pages.count, pages.node.value_or(-1));
    }
  }
  for (const Item& item : files) read_at_start += *item.value;
  if (target.custom) {
    for (const tuning::Setting& setting : tuning::NodeTuning{.custom = target.custom}.Settings(nullptr)) {
      if (setting.path.ends_with("/nr_hugepages")) read_at_start += setting.path + setting.value;
    }
  }
  return read_at_start.empty() ? "" : tuning::DigestOf(read_at_start);
}

}  // namespace

Result<Wanted> WantedOn(const System& system, const KubeletSetup& kubelet, const tuning::NodeTuning& target,
                        const tuning::Hardware& hardware) {
  const std::optional<Profile>& profile = target.profile;
  Wanted wanted;
  if (profile) {
    Result<std::vector<std::string>> warnings = tuning::CheckFit(*profile, hardware);
    if (!warnings) return std::unexpected(warnings.error());
    wanted.warnings = *std::move(warnings);
    AddKubeletAndRuntime(system, kubelet, *profile, wanted);
  }
  const std::vector<tuning::Setting> settings = target.Settings(&hardware);
  const Result<Items> kernel_files = KernelFileItems(system, target, settings);
  if (!kernel_files) return std::unexpected(kernel_files.error());
  if (target.custom) std::ranges::copy(target.custom->warnings, std::back_inserter(wanted.warnings));
  if (system.host.Has("/run/tuned/tuned.pid")) {
    wanted.warnings.emplace_back("TuneD is running, and sets some of the same things; disable tuned.service");
  }
  wanted.kubelet_settings = KubeletFingerprint(target, wanted.items);

  AddBootFiles(target, settings, kubelet, wanted.items);
  if (profile) {
    wanted.items.push_back(
        OwnFile("/etc/systemd/system.conf.d/berth-tuning.conf",
                fmt::format("[Manager]\nCPUAffinity={}\n", HousekeepingCpus(*profile, hardware).ToList())));
    AddIrqBalance(system, kubelet, *profile, wanted.items);
    AddUnitsAndQueues(*profile, hardware.machine, wanted.items);
    AddUrgentThreads(system, wanted.items);
  }
  wanted.items.insert(wanted.items.end(), kernel_files->begin(), kernel_files->end());
  return wanted;
}

bool UsesCrio(const System& system) {
  // Early in a boot neither has a socket yet.
  return system.host.Has("/run/crio/crio.sock") ||
         (system.FindProgram("crio") && !system.host.Has("/run/containerd/containerd.sock"));
}

std::string RuntimeHandlerOn(const System& system) {
  if (UsesCrio(system)) return std::string(tuning::kCrioHandler);
  const Words name = ContainerdSetting(system.host, "default_runtime_name").value_or(Words());
  return name.size() == 1 && tuning::IsMadeOf(name.front(), "-") ? name.front()
                                                                 : std::string(tuning::kContainerdHandler);
}

}  // namespace berth::agent
