#include "model/tuning/tuned.h"

#include <fmt/format.h>

#include "model/tuning/kernel_args.h"
#include "model/tuning/settings.h"

namespace berth::tuning {
namespace {

constexpr std::string_view kTunedPrefix = "openshift-node-performance";

std::string IniSection(std::string_view name, std::string_view lines) { return fmt::format("[{}]\n{}\n", name, lines); }

// Of a key in both, `own` gives the value.
std::string IniLines(StringMap<std::string> own, StringMap<std::string> built_in) {
  own.merge(built_in);
  std::string lines;
  for (const auto& [key, value] : own) lines += fmt::format("{}={}\n", key, value);
  return lines;
}

std::string CmdlineLines(const std::vector<ArgGroup>& groups, std::string_view sign) {
  std::string lines;
  for (const ArgGroup& group : groups) {
    if (!group.args.empty()) lines += fmt::format("cmdline_{}={}{}\n", group.name, sign, group.args);
  }
  return lines;
}

// TuneD works out on each node which kernel and CPU it has.
std::string IncludeLine(const Profile& profile) {
  constexpr std::string_view kVendor = R"(${f:lscpu_check:Vendor ID\:\s*GenuineIntel:intel:)"
                                       R"(Vendor ID\:\s*AuthenticAMD:amd:Architecture\:\s*aarch64:arm})";
  constexpr std::string_view kArchitecture =
      R"(${f:lscpu_check:Architecture\:\s*x86_64:x86:Architecture\:\s*aarch64:aarch64})";
  return fmt::format(
      "include=openshift-node,cpu-partitioning${{f:regex_search_ternary:${{f:exec:uname:-r}}:rt:,{0}-rt-{1}:}};\n"
      "    {0}-{2}-{3}-{1}\n",
      kTunedPrefix, profile.name, kVendor, kArchitecture);
}

// Matches udev's properties, which come in the order of their names.
std::string UdevRegexOf(const NetDevice& device) {
  std::string regex;
  if (device.device) regex += fmt::format(R"(^ID_MODEL_ID=0x{:04x}[\s\S]*)", *device.device);
  if (device.vendor) regex += fmt::format(R"(^ID_VENDOR_ID=0x{:04x}[\s\S]*)", *device.vendor);
  const bool negated = device.name.starts_with('!');
  std::string name;
  for (const char c : device.name.substr(negated ? 1 : 0)) {
    if (c == '*') name += '.';
    if (c == '.') name += '\\';
    name += c;
  }
  return regex + "^INTERFACE=" + (negated ? "(?!" + name + ")" : name);
}

std::string NetSections(const Profile& profile) {
  if (!profile.user_level_networking) return "";
  const std::string channels = fmt::format("channels=combined {}\n", profile.reserved.size());
  if (profile.net_devices.empty()) return IniSection("net", channels);
  std::string text;
  for (const NetDevice& device : profile.net_devices) {
    const size_t index = &device - profile.net_devices.data();
    text += IniSection(index == 0 ? "net" : fmt::format("net_{}", index),
                       fmt::format("type=net\ndevices_udev_regex={}\n{}", UdevRegexOf(device), channels));
  }
  return text;
}

std::string SchedulingSections(const Profile& profile) {
  std::string scheduler = "runtime=0\n";
  for (const std::string_view thread : kUrgentThreads) {
    scheduler += fmt::format("group.{0}=0:f:{1}:*:{0}.*\n", thread, kUrgentThreadPriority);
  }
  if (profile.move_irqs) return IniSection("scheduler", scheduler);
  // A restart of TuneD must not undo what the runtime has done to interrupts for running pods.
  return IniSection("irqbalance", "enabled=false\n") +
         IniSection("scheduler", scheduler + "default_irq_smp_affinity = ignore\nirq_process=false\n");
}

std::string MainTunedProfile(const Profile& profile) {
  std::string text =
      IniSection("main", fmt::format("summary=Low latency for profile {}\n{}", profile.name, IncludeLine(profile)));
  text += IniSection("variables", "isolated_cores=" + profile.Shielded().ToList() +
                                      "\nnot_isolated_cores_expanded=${f:cpulist_invert:${isolated_cores_expanded}}\n");
  text += IniSection("cpu", profile.per_pod_power ? "enabled=false\n"
                                                  : "force_latency=cstate.id:1|3\ngovernor=performance\n"
                                                    "energy_perf_bias=performance\nmin_perf_pct=100\n");
  std::string services;
  for (const auto& [unit, enabled] : ServicesOf(profile)) {
    services += fmt::format("service.{}={}\n", unit, enabled ? "start,enable" : "stop,disable");
  }
  text += IniSection("service", services) + IniSection("vm", "transparent_hugepages=never\n");
  text += SchedulingSections(profile) + IniSection("sysctl", IniLines(profile.sysctls, BuiltInSysctls(profile)));
  text += IniSection("selinux", "avc_cache_threshold=8192\n") + NetSections(profile);
  const CpuWords variables{"${isolated_cores}", "${not_isolated_cpumask}", "${not_isolated_cores_expanded}"};
  // The empty values cancel what the included profiles set.
  text += IniSection("bootloader", "initrd_remove_dir=\ninitrd_dst_img=\ninitrd_add_dir=\ncmdline_iommu=\n" +
                                       CmdlineLines(CommonArgs(profile, variables), "+"));
  text += IniSection("rtentsk", "");
  const std::string sysfs = IniLines(profile.sysfs, FrequencyLimitsOf(profile));
  return sysfs.empty() ? text : text + IniSection("sysfs", sysfs);
}

}  // namespace

std::vector<TunedProfile> TunedProfilesOf(const Profile& profile) {
  const auto included = [&](std::string_view kind, const std::string& section) {
    return TunedProfile{.name = fmt::format("{}-{}-{}", kTunedPrefix, kind, profile.name),
                        .data = IniSection("main", fmt::format("summary=What differs on {}\n", kind)) + section};
  };
  const auto args_on = [&](Platform platform) {
    return IniSection("bootloader", CmdlineLines(PlatformArgs(profile, platform, "${f:intel_recommended_pstate}"), ""));
  };
  return {{.name = fmt::format("{}-{}", kTunedPrefix, profile.name), .data = MainTunedProfile(profile)},
          included("rt", IniSection("sysctl", "drop=kernel.numa_balancing,net.core.busy_read,net.core.busy_poll\n")),
          included("amd-x86", args_on(Platform::kAmd)),
          included("arm-aarch64", args_on(Platform::kArm)),
          included("intel-x86", args_on(Platform::kIntel))};
}

}  // namespace berth::tuning
