#include "model/tuning/kernel_args.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "model/tuning/safety.h"

namespace berth::tuning {
namespace {

constexpr std::string_view kAdditionalGroup = "additionalArg";

std::string ArgsIf(bool wanted, std::string_view args) { return std::string(wanted ? args : ""); }

std::string HugePageArgs(const Profile& profile) {
  if (!profile.default_page_size) return "";
  std::string args = "default_hugepagesz=" + profile.default_page_size->name;
  bool small_on_nodes = false;
  bool small_anywhere = false;
  for (const HugePages& pages : profile.pages) {
    if (pages.size.name == "2M") (pages.node ? small_on_nodes : small_anywhere) = true;
    if (!pages.node) args += fmt::format(" hugepagesz={} hugepages={}", pages.size.name, pages.count);
  }
  // Older kernels offer a size other than the default only if the command line names it.
  const bool must_name_small = profile.default_page_size->name == "1G" && small_on_nodes && !small_anywhere;
  return args + ArgsIf(must_name_small, " hugepagesz=2M hugepages=0");
}

// The driver's active mode is safe for latency from Ice Lake on.
std::string_view IntelPstateFor(const Hardware& hardware) {
  constexpr std::array<std::string_view, 6> kOlder = {"",        "sandybridge", "ivybridge",
                                                      "haswell", "broadwell",   "skylake"};
  return std::ranges::count(kOlder, hardware.pmu_name.value_or("")) > 0 ? "disable" : "active";
}

}  // namespace

std::vector<ArgGroup> CommonArgs(const Profile& profile, const CpuWords& cpus) {
  const std::string housekeeping =
      fmt::format(" tuned.non_isolcpus={} systemd.cpu_affinity={}", cpus.housekeeping_mask, cpus.housekeeping_each);
  const CpuSet irq_cpus = profile.isolated | profile.reserved | profile.shared;
  return {
      {"cpu_part", "nohz=on rcu_nocbs=" + cpus.isolated + ArgsIf(!cpus.housekeeping_mask.empty(), housekeeping)},
      {"cpu_part_nohzfull", "nohz_full=" + cpus.isolated},
      {"cpu_tuning", "skew_tick=1"},
      {"isolation", "isolcpus=" + ArgsIf(!profile.balance_isolated, "domain,") + "managed_irq," + cpus.isolated},
      {"realtime_nosoftlookup", ArgsIf(profile.real_time, "nosoftlockup")},
      {"realtime_common", ArgsIf(profile.real_time, "rcutree.kthread_prio=11")},
      {"hugepages", HugePageArgs(profile)},
      {"irqaffinity", ArgsIf(!profile.ovs_dpdk.empty(), "irqaffinity=" + irq_cpus.ToList())},
      {kAdditionalGroup, fmt::format("{}", fmt::join(profile.additional_args, " "))},
  };
}

std::vector<ArgGroup> PlatformArgs(const Profile& profile, Platform platform, std::string_view intel_pstate) {
  const auto pstate = [&](std::string_view otherwise) {
    if (profile.per_pod_power) return std::string("passive");
    return std::string(profile.frequencies ? "active" : otherwise);
  };
  const std::string poll = ArgsIf(profile.high_power && profile.real_time, "idle=poll");
  if (platform == Platform::kIntel) {
    return {{"iommu_intel", "intel_iommu=on iommu=pt"},
            {"realtime_intel", ArgsIf(profile.real_time, "tsc=reliable")},
            {"realtime_intel_nmi", ArgsIf(profile.real_time, "nmi_watchdog=0 mce=off")},
            {"power_performance_intel", ArgsIf(profile.high_power, "processor.max_cstate=1 intel_idle.max_cstate=0")},
            {"idle_poll_intel", poll},
            {"pstate", "intel_pstate=" + pstate(intel_pstate)}};
  }
  if (platform == Platform::kAmd) {
    return {{"iommu_amd", "iommu=pt"},
            {"realtime_amd", ArgsIf(profile.real_time, "tsc=reliable nmi_watchdog=0 mce=off")},
            {"power_performance_amd", ArgsIf(profile.high_power, "processor.max_cstate=1")},
            {"idle_poll_amd", poll},
            {"pstate", "amd_pstate=" + pstate("guided")}};
  }
  return {};
}

std::vector<std::string> KernelArgsOf(const Profile& profile, const Hardware* hardware) {
  // The first are those that OpenShift inherits from TuneD's own profiles.
  std::vector<ArgGroup> groups = {{"inherited", "skew_tick=1 tsc=reliable rcupdate.rcu_normal_after_boot=1"}};
  CpuWords cpus{.isolated = profile.Shielded().ToList()};
  if (hardware != nullptr) {
    const CpuSet housekeeping = HousekeepingCpus(profile, *hardware);
    cpus.housekeeping_mask = housekeeping.ToMask();
    cpus.housekeeping_each = fmt::format("{}", fmt::join(housekeeping.begin(), housekeeping.end(), ","));
    std::ranges::move(PlatformArgs(profile, PlatformOf(hardware->machine), IntelPstateFor(*hardware)),
                      std::back_inserter(groups));
  }
  std::ranges::move(CommonArgs(profile, cpus), std::back_inserter(groups));

  std::vector<std::string> args;
  for (const ArgGroup& group : groups) {
    for (const std::string_view arg : WordsIn(group.args)) {
      const bool repeated = std::ranges::count(args, arg) + std::ranges::count(profile.additional_args, arg) > 0;
      if (group.name == kAdditionalGroup || IsHugePageArg(arg) || !repeated) args.emplace_back(arg);
    }
  }
  return args;
}

CpuSet HousekeepingCpus(const Profile& profile, const Hardware& hardware) {
  return hardware.Cpus() - profile.Shielded() - profile.offlined;
}

bool IsHugePageArg(std::string_view arg) {
  const std::string_view key = KeyOfArg(arg);
  return key == "default_hugepagesz" || key == "hugepagesz" || key == "hugepages";
}

}  // namespace berth::tuning
