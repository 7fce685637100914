#include "model/tuning/node_tuning.h"

#include <algorithm>
#include <utility>

#include "model/tuning/kernel_args.h"

namespace berth::tuning {
namespace {

Profile WithSysctlsOf(const CustomTuning& custom, Profile profile) {
  for (const auto& [name, value] : custom.sysctls) SetSysctl(profile.sysctls, name, value);
  return profile;
}

std::vector<Setting> FilesOf(const CustomTuning& custom, const Hardware* hardware) {
  std::vector<Setting> files;
  if (!custom.governors.empty()) {
    const auto known = hardware == nullptr ? custom.governors.end()
                                           : std::ranges::find_first_of(custom.governors, hardware->governors);
    files.push_back({"/sys/devices/system/cpu/cpufreq/policy*/scaling_governor",
                     known == custom.governors.end() ? custom.governors.front() : *known});
  }
  files.insert(files.end(), custom.files.begin(), custom.files.end());
  return files;
}

}  // namespace

std::string RevisionOfTuning(const Profile* profile, const CustomTuning* custom) {
  const std::string base = profile == nullptr ? "" : profile->revision;
  return custom == nullptr ? base : DigestOf(base + custom->revision);
}

std::string NodeTuning::revision() const {
  return RevisionOfTuning(profile ? &*profile : nullptr, custom ? &*custom : nullptr);
}

StringMap<std::string> NodeTuning::Sysctls() const {
  if (!profile) return custom->sysctls;
  return SysctlsOf(custom ? WithSysctlsOf(*custom, *profile) : *profile);
}

std::vector<Setting> NodeTuning::Settings(const Hardware* hardware) const {
  if (!custom) return SettingsOf(*profile, hardware);
  std::vector<Setting> settings;
  if (profile) {
    settings = SettingsOf(WithSysctlsOf(*custom, *profile), hardware);
  } else {
    for (const auto& [sysctl, value] : custom->sysctls)
      settings.push_back({SysctlPath(sysctl), value, Need::kRequired});
  }
  // CPUs still go offline last.
  const std::vector<Setting> files = FilesOf(*custom, hardware);
  settings.insert(settings.end() - (profile ? profile->offlined.size() : 0), files.begin(), files.end());
  return settings;
}

std::vector<std::string> NodeTuning::KernelArgs(const Hardware* hardware) const {
  std::vector<std::string> args = profile ? KernelArgsOf(*profile, hardware) : std::vector<std::string>();
  if (!custom) return args;
  std::erase_if(args, [&](const std::string& arg) { return std::ranges::count(custom->removed_args, arg) > 0; });
  args.insert(args.end(), custom->args.begin(), custom->args.end());
  return args;
}

bool NodeTuning::NamesPath(const std::string& path) const {
  if (profile && profile->sysfs.contains(path)) return true;
  return custom && std::ranges::count(custom->files, path, &Setting::path) > 0;
}

void SetSysctl(StringMap<std::string>& sysctls, const std::string& name, const std::string& value) {
  for (const std::string limit : {"vm.dirty_", "vm.dirty_background_"}) {
    if (name == limit + "bytes") sysctls.erase(limit + "ratio");
    if (name == limit + "ratio") sysctls.erase(limit + "bytes");
  }
  sysctls[name] = value;
}

}  // namespace berth::tuning
