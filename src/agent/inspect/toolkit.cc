#include "agent/inspect/toolkit.h"

#include <fmt/format.h>

#include <array>
#include <string>
#include <string_view>

#include "agent/node/commands.h"
#include "agent/runtime/files.h"
#include "base/text.h"

namespace berth::agent {
namespace {

// That of the host's packages, and the GPU Operator's.
constexpr auto kToolkitConfigs =
    std::to_array<std::string_view>({"/etc/nvidia-container-runtime/config.toml",
                                     "/usr/local/nvidia/toolkit/.config/nvidia-container-runtime/config.toml"});
constexpr std::string_view kToolkitKey = "accept-nvidia-visible-devices-envvar-when-unprivileged";
constexpr std::string_view kOwnLineMark = " # set by berth-agent";
constexpr std::string_view kOriginalMark = "# before berth-agent: ";
// All that is left of a file that the agent made, and which it therefore removes.
constexpr std::string_view kMadeMark = "# berth-agent made this file\n";

std::string WithGuard(std::string_view text, bool closed) {
  // A key of the top level must come before any table.
  std::string edited = closed ? fmt::format("{} = false{}\n", kToolkitKey, kOwnLineMark) : "";
  // So must a byte order mark before all else.
  if (constexpr std::string_view kBom = "\xEF\xBB\xBF"; text.starts_with(kBom)) {
    edited.insert(0, kBom);
    text.remove_prefix(kBom.size());
  }
  while (!text.empty()) {
    std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    if (line.contains(kOwnLineMark)) continue;
    if (line.starts_with(kOriginalMark)) line.remove_prefix(kOriginalMark.size());
    if (closed && !Trimmed(line).starts_with('#') && line.substr(0, line.find('=')).contains(kToolkitKey))
      edited += kOriginalMark;
    edited += line;
  }
  return edited;
}

}  // namespace

Result<bool> GuardToolkit(const Host& host, bool closed) {
  bool changed = false;
  for (const std::string_view file : kToolkitConfigs) {
    // Without a file, the runtime takes its defaults.
    const bool by_default = file == kToolkitConfigs.front() && FindHostProgram(host, "nvidia-container-runtime");
    if (!host.Has(file) && !by_default) continue;
    const Result<std::string> text = host.Has(file) ? host.Read(file) : std::string(kMadeMark);
    if (!text) return std::unexpected(text.error());
    const std::string edited = WithGuard(*text, closed);
    if (edited == *text) continue;
    const Result<> done = edited == kMadeMark ? RemoveFiles(host, file) : host.Replace(file, edited);
    if (!done) return std::unexpected(done.error());
    changed = true;
  }
  return changed;
}

}  // namespace berth::agent
