#include "model/tuning/safety.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <span>
#include <string>

#include "k8s/api/encode.h"

namespace berth::tuning {
namespace {

// Each is a prefix, with `_` for `-`. Those in capitals reach init as variables.
constexpr auto kArgsThatRunPrograms = std::to_array<std::string_view>(
    {"init=", "rdinit=", "break=", "rd.break=", "rd.shell=", "rd.systemd.", "systemd.run", "systemd.debug_shell",
     "systemd.setenv", "systemd.unit", "systemd.wants", "systemd.extra_unit", "systemd.set_credential", "LD_",
     "SYSTEMD_", "PATH="});
constexpr auto kSysctlsThatRunPrograms =
    std::to_array<std::string_view>({"kernel.core_pattern", "kernel.modprobe", "kernel.hotplug", "kernel.poweroff_cmd",
                                     "kernel.usermodehelper", "fs.binfmt_misc"});
constexpr auto kOneWaySysctls =
    std::to_array<std::string_view>({"kernel.modules_disabled", "kernel.kexec_load_disabled"});
constexpr auto kSysfsFolders =
    std::to_array<std::string_view>({"/sys/block/", "/sys/bus/", "/sys/class/", "/sys/devices/",
                                     "/sys/kernel/debug/sched/", "/sys/kernel/mm/", "/sys/module/"});
constexpr auto kKubeletPlaceSuffixes = std::to_array<std::string_view>(
    {"Path", "File", "Dir", "URL", "URLHeader", "Endpoint", "resolvConf", "authentication", "authorization"});

bool StartsWithAny(std::string_view text, std::span<const std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

}  // namespace

bool IsMadeOf(std::string_view text, std::string_view punctuation) {
  return std::ranges::all_of(text, [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || punctuation.contains(c);
  });
}

std::string_view KeyOfArg(std::string_view arg) { return arg.substr(0, arg.find('=')); }

Result<> CheckKernelArg(std::string_view arg) {
  constexpr std::string_view kValuePunctuation = "_.,:=/+@%^!-";
  std::string key(KeyOfArg(arg));
  if (key.empty() || key.starts_with('-') || !IsMadeOf(key, "_.-") || !IsMadeOf(arg, kValuePunctuation)) {
    return Fail(
        fmt::format("{} is not NAME or NAME=VALUE made of letters, digits and {}", api::Quote(arg), kValuePunctuation));
  }
  if (key.starts_with("sysctl.")) {
    if (Result<> allowed = CheckSysctlName(key.substr(key.find('.') + 1)); !allowed) return allowed;
  }
  // The kernel takes the two for the same.
  std::ranges::replace(key, '-', '_');
  // cloud-init and Ignition run what a URL gives them.
  if (StartsWithAny(key + "=", kArgsThatRunPrograms) || arg.contains("=/") || arg.contains("://")) {
    return Fail(fmt::format("{} could name a program or a file, which a profile may not do", api::Quote(arg)));
  }
  return {};
}

Result<> CheckSysctlName(std::string_view name) {
  if (!IsMadeOf(name, "_.-") || !name.contains('.') || name.contains("..") || name.starts_with('.') ||
      name.starts_with('-') || name.ends_with('.')) {
    return Fail(fmt::format("{} is not a sysctl's name, such as vm.swappiness", api::Quote(name)));
  }
  if (StartsWithAny(name, kSysctlsThatRunPrograms)) return Fail(fmt::format("{} makes the kernel run a program", name));
  if (StartsWithAny(name, kOneWaySysctls)) return Fail(fmt::format("{} could not be reverted", name));
  return {};
}

Result<> CheckSysfsPath(std::string_view path) {
  if (IsMadeOf(path, "_.:/*@,+-") && StartsWithAny(path, kSysfsFolders) && !path.contains("/.") &&
      !path.contains("//") && !path.ends_with('/')) {
    return {};
  }
  return Fail(
      fmt::format("{} is not the plain path of a file under {}", api::Quote(path), fmt::join(kSysfsFolders, " ")));
}

Result<> CheckSettingValue(std::string_view value) {
  constexpr size_t kLongestValue = 1024;
  if (!value.empty() && value.size() <= kLongestValue && IsMadeOf(value, "_.,:+= -")) return {};
  return Fail(
      fmt::format("the value {} is not a short line of letters, digits, spaces and _.,:+=-", api::Quote(value)));
}

Result<> CheckKubeletKey(std::string_view key) {
  if (std::ranges::none_of(kKubeletPlaceSuffixes, [&](std::string_view suffix) { return key.ends_with(suffix); })) {
    return {};
  }
  return Fail(fmt::format("{} names a file, an address or who may use the kubelet, which a profile may not do", key));
}

}  // namespace berth::tuning
