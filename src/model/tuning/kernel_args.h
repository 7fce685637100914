#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/tuning/hardware.h"
#include "model/tuning/profile.h"

namespace berth::tuning {

// Arguments with one purpose, under the name that TuneD's profiles give it.
struct ArgGroup {
  std::string_view name;
  // Separated by spaces. Empty if the profile needs none.
  std::string args;
};

// CPU sets as an argument spells them, or TuneD's variables for them. The last two are empty if unknown.
struct CpuWords {
  std::string isolated;
  std::string housekeeping_mask;
  std::string housekeeping_each;
};

// The groups that every machine gets, with the profile's additional arguments last.
std::vector<ArgGroup> CommonArgs(const Profile& profile, const CpuWords& cpus);
// `intel_pstate` is the driver's mode where the profile does not decide it.
std::vector<ArgGroup> PlatformArgs(const Profile& profile, Platform platform, std::string_view intel_pstate);

// The final arguments, in order. Without `hardware`, those that depend on it are left out.
std::vector<std::string> KernelArgsOf(const Profile& profile, const Hardware* hardware);

// The CPUs that are left for the kernel's and the system's work.
CpuSet HousekeepingCpus(const Profile& profile, const Hardware& hardware);

// Whether its meaning depends on its place among its like, as with hugepagesz=2M hugepages=8.
bool IsHugePageArg(std::string_view arg);

}  // namespace berth::tuning
