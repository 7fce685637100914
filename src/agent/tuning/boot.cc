#include "agent/tuning/boot.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"
#include "model/tuning/kernel_args.h"
#include "model/tuning/safety.h"

namespace berth::agent {
namespace {

using tuning::KernelType;

constexpr std::string_view kImagePrefix = "/boot/vmlinuz-";

// Distributions name theirs 6.1.0-30-rt-amd64, 6.8.1-1015-realtime, 5.14.0-284.rt14.el9.x86_64 and 5.14.0.aarch64+64k.
KernelType TypeOfRelease(std::string release) {
  std::ranges::replace_if(release, [](char c) { return c == '.' || c == '+' || c == '_'; }, '-');
  for (const std::string_view part : SplitAt(release, '-')) {
    if (part == "rt" || part == "realtime" || (part.starts_with("rt") && ParseWholeNumber(part.substr(2)))) {
      return KernelType::kRealTime;
    }
    if (part == "64k") return KernelType::kLargePages;
  }
  return KernelType::kDefault;
}

KernelType RunningKernel(const System& system) {
  if (system.Text("/sys/kernel/realtime") == "1" || system.Text("/proc/sys/kernel/version").contains("PREEMPT_RT")) {
    return KernelType::kRealTime;
  }
  return TypeOfRelease(system.Text("/proc/sys/kernel/osrelease"));
}

// The release of the newest installed kernel of that type, or empty.
std::string NewestKernel(const System& system, KernelType kernel) {
  std::string newest;
  if (kernel == KernelType::kDefault) return newest;
  for (const std::string& image : system.Glob(std::string(kImagePrefix) + "*")) {
    const std::string release = image.substr(kImagePrefix.size());
    const bool spare = release.contains("debug") || release.ends_with(".old") || release.contains("dpkg");
    if (TypeOfRelease(release) == kernel && !spare) newest = release;
  }
  return newest;
}

// The first id in GRUB's menu that begins with `prefix`, or empty.
std::string MenuId(std::string_view menu, const std::string& prefix) {
  const size_t quote = menu.find("'" + prefix);
  if (quote == std::string_view::npos) return "";
  const std::string_view id = menu.substr(quote + 1, menu.find('\'', quote + 1) - quote - 1);
  return tuning::IsMadeOf(id, "_.+/~-") ? std::string(id) : "";
}

Result<std::vector<Item>> GrubItems(const System& system, const std::vector<std::string>& args,
                                    const std::string& release) {
  // A shell reads this. No argument has a quote, so single ones keep them text. Recovery entries stay untuned.
  std::string text =
      fmt::format("GRUB_CMDLINE_LINUX_DEFAULT=\"$GRUB_CMDLINE_LINUX_DEFAULT \"'{}'\n", fmt::join(args, " "));
  if (!release.empty()) {
    const std::string menu = system.Text("/boot/grub/grub.cfg");
    const std::string submenu = MenuId(menu, "gnulinux-advanced-");
    const std::string entry = MenuId(menu, "gnulinux-" + release + "-advanced-");
    if (entry.empty())
      return Fail(fmt::format("/boot/grub/grub.cfg has no entry for kernel {}; run update-grub", release));
    text += fmt::format("GRUB_DEFAULT='{}{}{}'\n", submenu, submenu.empty() ? "" : ">", entry);
  }
  return std::vector{OwnFile(std::string(kGrubDropIn), text)};
}

// An item for each key, so that reverting leaves alone what others have done to the rest.
std::vector<Item> GrubbyItems(const std::vector<std::string>& args, const std::string& release) {
  std::vector<Item> items;
  for (const std::string& arg : args) {
    const Knob knob{
        Knob::Kind::kBootArgs,
        std::string(tuning::IsHugePageArg(arg) ? "default_hugepagesz hugepagesz hugepages" : tuning::KeyOfArg(arg))};
    if (const auto earlier = std::ranges::find(items, knob, &Item::knob); earlier != items.end()) {
      *earlier->value += " " + arg;
    } else {
      items.push_back({.knob = knob, .value = arg});
    }
  }
  if (!release.empty())
    items.push_back({.knob = {Knob::Kind::kDefaultKernel}, .value = std::string(kImagePrefix) + release});
  return items;
}

}  // namespace

std::vector<std::string> BootFeatures(const std::vector<std::string>& args, KernelType kernel) {
  std::vector<std::string> features;
  if (kernel != KernelType::kDefault) features.push_back(fmt::format("the {} kernel", NameOf(kernel)));
  for (const std::string& arg : args) {
    if (arg.starts_with("hugepages=") && !features.empty() && features.back().starts_with("hugepagesz=")) {
      features.back() += " " + arg;
    } else {
      features.push_back(arg);
    }
  }
  return features;
}

std::set<std::string> RunningFeatures(const System& system) {
  const std::string line = system.Text("/proc/cmdline");
  const std::vector<std::string_view> args = WordsIn(line);
  const std::vector<std::string> features = BootFeatures({args.begin(), args.end()}, RunningKernel(system));
  return {features.begin(), features.end()};
}

bool HasKernel(const System& system, KernelType kernel) {
  return kernel == KernelType::kDefault || RunningKernel(system) == kernel || !NewestKernel(system, kernel).empty();
}

Result<> CheckGpuModule(const System& system, KernelType kernel) {
  const std::string release = NewestKernel(system, kernel);
  if (release.empty() || release == system.Text("/proc/sys/kernel/osrelease") || !system.host.Has("/sys/module/nvidia"))
    return {};
  const std::string modules = system.Text("/lib/modules/" + release + "/modules.dep");
  // The second is Debian's name for it.
  if (modules.contains("/nvidia.ko") || modules.contains("/nvidia-current")) return {};
  // A driver's container builds the module at each boot, but refuses to for a real-time kernel.
  if (kernel != KernelType::kRealTime && system.host.Has("/run/nvidia/driver/lib/modules")) return {};
  return Fail(fmt::format(
      "kernel {} has no nvidia module, so the node would lose its GPUs; build one, or set tuning.assumeGPUDriver",
      release));
}

Result<std::vector<Item>> BootItems(const System& system, const std::vector<std::string>& args, KernelType kernel) {
  const std::string release = NewestKernel(system, kernel);
  if (system.FindProgram("grubby")) return GrubbyItems(args, release);
  if (system.FindProgram("update-grub")) return GrubItems(system, args, release);
  const std::set<std::string> running = RunningFeatures(system);
  std::vector<std::string> missing = BootFeatures(args, kernel);
  std::erase_if(missing, [&](const std::string& feature) { return running.contains(feature); });
  if (missing.empty()) return std::vector<Item>();
  return Fail(fmt::format("the node has neither update-grub nor grubby; boot it by other means with {}",
                          fmt::join(missing, " ")));
}

}  // namespace berth::agent
