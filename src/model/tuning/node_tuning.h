#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/tuning/hardware.h"
#include "model/tuning/profile.h"
#include "model/tuning/settings.h"

// All that one node is to have: a PerformanceProfile, a profile of a Tuned object, or the second on top of the first.
namespace berth::tuning {

// A profile of a Tuned object, with all that it includes. Its text is as safe as a Profile's.
struct CustomTuning {
  std::string name;
  // Changes with what it sets.
  std::string revision;
  StringMap<std::string> sysctls;
  // Under /sys. Those of the section [sysfs] are the required ones.
  std::vector<Setting> files;
  // The first that the machine has is taken.
  std::vector<std::string> governors;
  std::vector<std::string> args;
  // Taken out of the PerformanceProfile's arguments.
  std::vector<std::string> removed_args;
  std::vector<std::string> warnings;
};

// Either may be null.
std::string RevisionOfTuning(const Profile* profile, const CustomTuning* custom);

// It has at least one of the two. The functions of the same names in settings.h and kernel_args.h say what these give.
struct NodeTuning {
  std::optional<Profile> profile;
  std::optional<CustomTuning> custom;

  // The PerformanceProfile's, or else "tuned/NAME".
  [[nodiscard]] std::string name() const { return profile ? profile->name : "tuned/" + custom->name; }
  [[nodiscard]] std::string revision() const;
  [[nodiscard]] KernelType kernel() const { return profile ? profile->kernel : KernelType::kDefault; }
  [[nodiscard]] StringMap<std::string> Sysctls() const;
  [[nodiscard]] std::vector<Setting> Settings(const Hardware* hardware) const;
  [[nodiscard]] std::vector<std::string> KernelArgs(const Hardware* hardware) const;
  // Whether its author wrote that path, and not berth.
  [[nodiscard]] bool NamesPath(const std::string& path) const;
};

// The kernel keeps a limit on dirty pages as a ratio or in bytes, so setting one takes the other out.
void SetSysctl(StringMap<std::string>& sysctls, const std::string& name, const std::string& value);

}  // namespace berth::tuning
