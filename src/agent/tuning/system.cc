#include "agent/tuning/system.h"

#include <fnmatch.h>

#include <algorithm>
#include <cstring>

#include "base/text.h"

namespace berth::agent {

std::string System::Text(const std::string& path) const { return std::string(Trimmed(host.Read(path).value_or(""))); }

std::vector<std::string> System::Glob(std::string_view pattern) const {
  std::vector<std::string> paths = {""};
  for (const std::string_view part : SplitAt(pattern, '/')) {
    const std::string wanted(part);
    std::vector<std::string> longer;
    for (const std::string& path : paths) {
      if (!wanted.contains('*')) {
        longer.push_back(path + "/" + wanted);
        continue;
      }
      for (const std::string& name : host.List(path + "/")) {
        if (fnmatch(wanted.c_str(), name.c_str(), FNM_PERIOD) == 0) longer.push_back(path + "/" + name);
      }
    }
    paths = std::move(longer);
  }
  std::erase_if(paths, [&](const std::string& path) { return !host.Has(path); });
  std::ranges::sort(paths,
                    [](const std::string& a, const std::string& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  return paths;
}

tuning::Hardware System::HardwareOf(machine::Machine machine) const {
  const CpuSet present = CpuSet::ParseList(Text("/sys/devices/system/cpu/present")).value_or(CpuSet());
  const CpuSet online = tuning::SetOf(machine.Cpus());
  // hwloc does not read this file under another root.
  const std::string cpuinfo = machine.cpu_vendor.empty() ? Text("/proc/cpuinfo") : "";
  for (const std::string_view line : SplitAt(cpuinfo, '\n')) {
    if (line.starts_with("vendor_id")) machine.cpu_vendor = WordsIn(line).back();
  }
  const std::string listed = Text("/sys/devices/system/cpu/cpufreq/policy0/scaling_available_governors");
  const std::vector<std::string_view> governors = WordsIn(listed);
  return {.machine = std::move(machine),
          .offline = present - online,
          .pmu_name = Text("/sys/devices/cpu/caps/pmu_name"),
          .c1_latency_us = ParseWholeNumber(Text("/sys/devices/system/cpu/cpu0/cpuidle/state1/latency")),
          .governors = {governors.begin(), governors.end()}};
}

}  // namespace berth::agent
