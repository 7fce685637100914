#include "agent/tuning/item.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/text.h"
#include "model/tuning/safety.h"

namespace berth::agent {
namespace {

using Reading = Result<KnobValue>;

Result<> Succeeded(const Result<std::string>& run) {
  if (!run) return std::unexpected(run.error());
  return {};
}

// What follows `label` on the last line of `text` that begins with it.
std::string_view AfterLabel(std::string_view text, std::string_view label) {
  std::string_view found;
  for (const std::string_view line : SplitAt(text, '\n')) {
    if (line.starts_with(label)) found = Trimmed(line.substr(label.size()));
  }
  return found;
}

Reading ReadKernelFile(const System& system, const std::string& path) {
  const Result<std::string> text = system.host.Read(path);
  if (!text) return std::unexpected(text.error());
  const std::vector<std::string_view> words = WordsIn(*text);
  // A list of choices has the current one in brackets.
  for (const std::string_view word : words) {
    if (word.starts_with('[') && word.ends_with(']')) return std::string(word.substr(1, word.size() - 2));
  }
  return fmt::format("{}", fmt::join(words, " "));
}

Result<> WriteKernelFile(const System& system, const std::string& path, const KnobValue& value) {
  const std::string line = value.value_or("") + "\n";
  const int fd = open(system.host.At(path).c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOFOLLOW);
  const int error = fd < 0 || write(fd, line.data(), line.size()) < 0 ? errno : 0;
  if (fd >= 0) close(fd);
  if (error == 0) return {};
  return Fail(fmt::format("cannot write {} to {}: {}", Trimmed(line), path, std::generic_category().message(error)));
}

// Writing a limit on dirty pages as a ratio zeroes it in bytes, and the reverse, and bytes cannot be set to zero. So
// the two files are one knob, under the ratio's name, whose value is "10" or "4096 bytes".
constexpr std::string_view kDirtyLimits = "/proc/sys/vm/dirty_";
constexpr std::string_view kInBytes = " bytes";

// The path of such a limit in the unit `to`, or empty if `path` is none in the unit `from`.
std::string DirtyLimitIn(const std::string& path, std::string_view from, std::string_view to) {
  if (!path.starts_with(kDirtyLimits) || !path.ends_with(from)) return "";
  return path.substr(0, path.size() - from.size()).append(to);
}

Reading ReadKernelKnob(const System& system, const std::string& path) {
  Reading value = ReadKernelFile(system, path);
  const std::string twin = DirtyLimitIn(path, "ratio", "bytes");
  if (twin.empty() || !value || *value != "0") return value;
  const int64_t bytes = ParseWholeNumber(system.Text(twin)).value_or(0);
  return bytes == 0 ? "0" : fmt::format("{}{}", bytes, kInBytes);
}

Result<> WriteKernelKnob(const System& system, const std::string& path, const KnobValue& value) {
  const std::string twin = DirtyLimitIn(path, "ratio", "bytes");
  if (twin.empty() || !value || !value->ends_with(kInBytes)) return WriteKernelFile(system, path, value);
  return WriteKernelFile(system, twin, value->substr(0, value->size() - kInBytes.size()));
}

Reading ReadOwnFile(const System& system, const std::string& path) {
  if (!system.host.Has(path)) return KnobValue();
  Result<std::string> text = system.host.Read(path);
  if (!text) return std::unexpected(text.error());
  return std::move(*text);
}

Result<> WriteOwnFile(const System& system, const std::string& path, const KnobValue& value) {
  if (value) return system.host.Replace(path, *value);
  std::error_code error;
  std::filesystem::remove(system.host.At(path), error);
  if (error) return Fail(fmt::format("cannot remove {}: {}", path, error.message()));
  return {};
}

Reading ReadBootArgs(const System& system, const std::string& keys) {
  const Result<std::string> info = system.Run({"grubby", "--info=DEFAULT"});
  if (!info) return std::unexpected(info.error());
  std::string_view all = AfterLabel(*info, "args=\"");
  if (all.ends_with('"')) all.remove_suffix(1);
  const std::vector<std::string_view> wanted = WordsIn(keys);
  std::vector<std::string_view> args = WordsIn(all);
  std::erase_if(args, [&](std::string_view arg) { return std::ranges::count(wanted, tuning::KeyOfArg(arg)) == 0; });
  return fmt::format("{}", fmt::join(args, " "));
}

Result<> WriteBootArgs(const System& system, const std::string& keys, const KnobValue& args) {
  Words words = {"grubby", "--update-kernel=ALL", "--remove-args=" + keys};
  if (!args.value_or("").empty()) words.push_back("--args=" + *args);
  return Succeeded(system.Run(words));
}

Reading ReadDefaultKernel(const System& system, const std::string& /*name*/) {
  const Result<std::string> path = system.Run({"grubby", "--default-kernel"});
  if (!path) return std::unexpected(path.error());
  return std::string(Trimmed(*path));
}

Result<> WriteDefaultKernel(const System& system, const std::string& /*name*/, const KnobValue& path) {
  return Succeeded(system.Run({"grubby", "--set-default=" + path.value_or("")}));
}

Reading ReadChannels(const System& system, const std::string& interface) {
  const Result<std::string> printed = system.Run({"ethtool", "--show-channels", interface});
  if (!printed) return std::unexpected(printed.error());
  // The maximum comes first.
  const std::string_view count = AfterLabel(*printed, "Combined:");
  if (ParseWholeNumber(count).value_or(0) == 0) return Fail(interface + " has no combined channels");
  return std::string(count);
}

Result<> WriteChannels(const System& system, const std::string& interface, const KnobValue& count) {
  return Succeeded(system.Run({"ethtool", "--set-channels", interface, "combined", count.value_or("")}));
}

Reading ReadUnit(const System& system, const std::string& unit) {
  if (!system.RunsSystemd()) return Fail("systemd is not running");
  const Result<std::string> printed = system.Run({"systemctl", "show", "--property=UnitFileState", unit});
  if (!printed) return std::unexpected(printed.error());
  std::string state(AfterLabel(*printed, "UnitFileState="));
  if (state == "enabled" || state == "disabled") return state;
  return Fail(fmt::format("{} is {}", unit, state.empty() ? "not installed" : state));
}

Result<> WriteUnit(const System& system, const std::string& unit, const KnobValue& state) {
  return Succeeded(system.Run({"systemctl", state == "enabled" ? "enable" : "disable", "--now", unit}));
}

Reading ReadPriority(const System& system, const std::string& pid) {
  // Counted from the field after the name, which may have spaces.
  constexpr size_t kPriorityField = 37;
  const std::string stat = system.Text("/proc/" + pid + "/stat");
  const std::vector<std::string_view> fields = WordsIn(std::string_view(stat).substr(stat.rfind(')') + 1));
  if (fields.size() <= kPriorityField) return Fail("there is no process " + pid);
  return std::string(fields[kPriorityField]);
}

Result<> WritePriority(const System& system, const std::string& pid, const KnobValue& priority) {
  return Succeeded(system.Run({"chrt", priority == "0" ? "-o" : "-f", "-p", priority.value_or(""), pid}));
}

struct KnobAccess {
  std::string_view label;
  Reading (*read)(const System&, const std::string&);
  Result<> (*write)(const System&, const std::string&, const KnobValue&);
};

const KnobAccess& AccessTo(const Knob& knob) {
  // In the order of Knob::Kind.
  static constexpr auto kAccess = std::to_array<KnobAccess>({
      {"", ReadKernelKnob, WriteKernelKnob},
      {"", ReadOwnFile, WriteOwnFile},
      {"the boot loader's ", ReadBootArgs, WriteBootArgs},
      {"the default kernel", ReadDefaultKernel, WriteDefaultKernel},
      {"the queues of ", ReadChannels, WriteChannels},
      {"the unit ", ReadUnit, WriteUnit},
      {"the priority of thread ", ReadPriority, WritePriority},
  });
  return kAccess.at(std::to_underlying(knob.kind));
}

}  // namespace

std::string Knob::Describe() const { return std::string(AccessTo(*this).label) + name; }

Result<KnobValue> ReadKnob(const System& system, const Knob& knob) { return AccessTo(knob).read(system, knob.name); }

Result<> WriteKnob(const System& system, const Knob& knob, const KnobValue& value) {
  return AccessTo(knob).write(system, knob.name, value);
}

bool Item::MetBy(const KnobValue& actual) const {
  if (!actual || !value || knob.kind != Knob::Kind::kKernelFile) return actual == value;
  if (form == tuning::Form::kText) return WordsIn(*actual) == WordsIn(*value);
  const Result<CpuSet> has = CpuSet::ParseMask(*actual);
  const Result<CpuSet> wanted = CpuSet::ParseMask(*value);
  return has && wanted && (form == tuning::Form::kMask ? *has == *wanted : wanted->Includes(*has));
}

Item KernelFile(const std::string& path, const tuning::Setting& setting) {
  const std::string ratio = DirtyLimitIn(path, "bytes", "ratio");
  return {.knob = {Knob::Kind::kKernelFile, ratio.empty() ? path : ratio},
          .value = setting.value + std::string(ratio.empty() ? "" : kInBytes),
          .need = setting.need,
          .form = setting.form,
          .fleeting = setting.fleeting,
          .family = setting.path};
}

Item OwnFile(std::string path, std::string_view text) {
  return {.knob = {Knob::Kind::kFile, std::move(path)},
          .value = fmt::format("# Written by berth-agent for a PerformanceProfile. It undoes edits.\n{}", text)};
}

}  // namespace berth::agent
