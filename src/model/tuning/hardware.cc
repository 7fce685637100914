#include "model/tuning/hardware.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/quantity.h"

namespace berth::tuning {
namespace {

using NamedCpus = std::vector<std::pair<std::string_view, CpuSet>>;

NamedCpus CpuFieldsOf(const Profile& profile) {
  return {{"reserved", profile.reserved},
          {"isolated", profile.isolated},
          {"shared", profile.shared},
          {"ovsDpdk", profile.ovs_dpdk},
          {"offlined", profile.offlined}};
}

Result<> CheckCpusExist(const Profile& profile, const CpuSet& present) {
  for (const auto& [field, cpus] : CpuFieldsOf(profile)) {
    if (present.Includes(cpus)) continue;
    return Fail(fmt::format("spec.cpu.{}: the machine has no CPU {}; its CPUs are {}", field, (cpus - present).ToList(),
                            present.ToList()));
  }
  return {};
}

// Empty if any size may do.
std::vector<std::string_view> HugePageSizesOn(const machine::Machine& machine, KernelType kernel) {
  if (machine.architecture == "x86_64") return {"2M", "1G"};
  if (machine.architecture != "aarch64") return {};
  if (kernel == KernelType::kLargePages) return {"2M", "512M", "16G"};
  return {"64k", "2M", "32M", "1G"};
}

Result<> CheckPageSizes(const Profile& profile, const machine::Machine& machine) {
  if (profile.kernel == KernelType::kLargePages && !machine.architecture.empty() && machine.architecture != "aarch64") {
    return Fail(fmt::format("spec.kernelPageSize: 64k is for aarch64, and the machine is {}", machine.architecture));
  }
  const std::vector<std::string_view> sizes = HugePageSizesOn(machine, profile.kernel);
  std::vector<PageSize> asked;
  if (profile.default_page_size) asked.push_back(*profile.default_page_size);
  for (const HugePages& pages : profile.pages) asked.push_back(pages.size);
  for (const PageSize& size : asked) {
    if (sizes.empty() || std::ranges::count(sizes, size.name) > 0) continue;
    return Fail(fmt::format("spec.hugepages: this kernel on {} has no pages of {}; the sizes are {}",
                            machine.architecture, size.name, fmt::join(sizes, ", ")));
  }
  return {};
}

Result<> CheckRoomForPages(Quantity asked, int64_t memory_bytes, std::string_view where) {
  if (!asked.positive() || asked < Quantity::Units(memory_bytes)) return {};
  return Fail(fmt::format("spec.hugepages.pages: {} of hugepages do not fit the {}Mi of memory on {}", asked.ToString(),
                          memory_bytes >> 20, where));
}

Result<> CheckPagesFit(const Profile& profile, const machine::Machine& machine) {
  std::map<int, int64_t> memory;
  std::vector<int> ids;
  int64_t total_memory = 0;
  for (const machine::NumaNode& node : machine.numa_nodes) {
    memory[node.id] = node.memory_bytes;
    ids.push_back(node.id);
    total_memory += node.memory_bytes;
  }
  std::map<int, Quantity> on_node;
  Quantity total;
  for (const HugePages& pages : profile.pages) {
    const Quantity bytes = Quantity::Units(pages.size.kib << 10).Times(pages.count);
    total += bytes;
    if (!pages.node) continue;
    if (!memory.contains(*pages.node)) {
      return Fail(fmt::format("spec.hugepages.pages: the machine has no NUMA node {}; its nodes are {}", *pages.node,
                              fmt::join(ids, ", ")));
    }
    on_node[*pages.node] += bytes;
  }
  // A description may leave memory out.
  if (total_memory == 0) return {};
  for (const auto& [id, bytes] : on_node) {
    if (Result<> fits = CheckRoomForPages(bytes, memory[id], fmt::format("NUMA node {}", id)); !fits) return fits;
  }
  return CheckRoomForPages(total, total_memory, "the machine");
}

std::vector<std::string> WarningsOfCpuUse(const Profile& profile, const machine::Machine& machine) {
  const bool one_thread =
      std::ranges::any_of(profile.additional_args, [](const std::string& arg) { return arg.starts_with("nosmt"); });
  const CpuSet named = profile.Named();
  const CpuSet shielded = profile.Shielded();
  CpuSet unused;
  CpuSet split;
  for (const machine::Core& core : machine.cores) {
    const CpuSet threads = (one_thread ? CpuSet{core.cpus.front()} : SetOf(core.cpus)) - profile.offlined;
    unused |= threads - named;
    if (!(threads & shielded).empty() && !shielded.Includes(threads)) split |= threads;
  }
  std::vector<std::string> warnings;
  if (!unused.empty()) {
    warnings.push_back(fmt::format("spec.cpu: CPUs {} are unused: neither reserved nor isolated", unused.ToList()));
  }
  if (!split.empty()) {
    warnings.push_back(fmt::format("spec.cpu: SMT siblings are split: the isolated CPUs {} share their cores with {}",
                                   (split & shielded).ToList(), (split - shielded).ToList()));
  }
  return warnings;
}

}  // namespace

CpuSet SetOf(const std::vector<int>& cpus) {
  CpuSet set;
  for (const int cpu : cpus) {
    if (cpu >= 0 && cpu < CpuSet::kLimit) set.Add(cpu);
  }
  return set;
}

CpuSet Hardware::Cpus() const { return SetOf(machine.Cpus()) | offline; }

Platform PlatformOf(const machine::Machine& machine) {
  if (machine.cpu_vendor == "GenuineIntel") return Platform::kIntel;
  if (machine.cpu_vendor == "AuthenticAMD") return Platform::kAmd;
  return machine.architecture == "aarch64" ? Platform::kArm : Platform::kOther;
}

Result<std::vector<std::string>> CheckFit(const Profile& profile, const Hardware& hardware) {
  const std::string subject = fmt::format("{} {}: ", kProfileKind, profile.name);
  for (const Result<>& fits : {CheckCpusExist(profile, hardware.Cpus()), CheckPageSizes(profile, hardware.machine),
                               CheckPagesFit(profile, hardware.machine)}) {
    if (!fits) return Fail(subject + fits.error().message);
  }
  std::vector<std::string> warnings = WarningsOfCpuUse(profile, hardware.machine);
  for (std::string& warning : warnings) warning.insert(0, subject);
  return warnings;
}

}  // namespace berth::tuning
