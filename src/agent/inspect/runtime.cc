#include "agent/inspect/runtime.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"

namespace berth::agent {
namespace {

using Release = std::pair<int64_t, int64_t>;

constexpr auto kContainerdConfigs = std::to_array<std::string_view>(
    {"/var/lib/rancher/k3s/agent/etc/containerd/config.toml", "/var/lib/rancher/rke2/agent/etc/containerd/config.toml",
     "/etc/containerd/config.toml"});

// The first two numbers of "v1.7.24~ds1".
Release ReleaseOf(std::string_view version) {
  if (version.starts_with('v')) version.remove_prefix(1);
  const std::vector<std::string_view> parts = SplitAt(version.substr(0, version.find_first_not_of("0123456789.")), '.');
  const auto number = [&](size_t i) { return i < parts.size() ? ParseWholeNumber(parts[i]).value_or(0) : 0; };
  return {number(0), number(1)};
}

// The text of each value of `key` in a TOML file, without comments. An array may span lines.
std::vector<std::string> TomlValues(std::string_view text, std::string_view key) {
  std::vector<std::string> values;
  bool open = false;
  for (std::string_view line : SplitAt(text, '\n')) {
    line = Trimmed(line.substr(0, line.find('#')));
    const size_t equals = line.find('=');
    if (open) {
      values.back() += line;
    } else if (equals != std::string_view::npos && Trimmed(line.substr(0, equals)) == key) {
      values.emplace_back(Trimmed(line.substr(equals + 1)));
    } else {
      continue;
    }
    open = values.back().starts_with('[') && !values.back().ends_with(']');
  }
  return values;
}

// `config`, and then the files that it imports, which override it.
std::vector<std::filesystem::path> WithImports(const Host& host, const std::filesystem::path& config) {
  std::vector<std::filesystem::path> files = {config};
  for (std::string list : TomlValues(host.Read(config).value_or(""), "imports")) {
    std::ranges::replace_if(list, [](char each) { return std::string_view("[],\"'").contains(each); }, ' ');
    for (const std::string_view word : WordsIn(list)) {
      const std::filesystem::path pattern = config.parent_path() / word;
      for (const std::string& name : host.List(pattern.parent_path())) {
        if (fnmatch(pattern.filename().c_str(), name.c_str(), 0) == 0) files.push_back(pattern.parent_path() / name);
      }
    }
  }
  return files;
}

Result<> CheckContainerd(const Host& host, std::string_view version) {
  std::filesystem::path config = host.containerd_config;
  for (const std::string_view usual : kContainerdConfigs) {
    if (config.empty() && (host.Has(usual) || usual == kContainerdConfigs.back())) config = usual;
  }
  bool enabled = ReleaseOf(version) >= Release(2, 0);
  for (const std::filesystem::path& file : WithImports(host, config)) {
    for (const std::string& value : TomlValues(host.Read(file).value_or(""), "enable_cdi")) enabled = value == "true";
  }
  if (enabled) return {};
  return Fail(fmt::format("containerd {} has CDI off; set enable_cdi = true in the CRI section of {} and restart it",
                          version, config.string()));
}

}  // namespace

Result<> CheckCdi(const Host& host, std::string_view runtime) {
  if (runtime.empty()) return Fail("the Node does not yet say which container runtime it has");
  const size_t mark = runtime.find("://");
  const std::string_view name = runtime.substr(0, mark);
  const std::string_view version = mark == std::string_view::npos ? "" : runtime.substr(mark + 3);
  if (name != "containerd" && name != "cri-o") {
    return Fail(fmt::format("{} is not known to support CDI; if it does, set assumeCDI: true", runtime));
  }
  const Release least = name == "containerd" ? Release(1, 7) : Release(1, 28);
  if (ReleaseOf(version) < least) {
    return Fail(
        fmt::format("{} {} cannot use CDI; {}.{} or newer is needed", name, version, least.first, least.second));
  }
  return name == "containerd" ? CheckContainerd(host, version) : Result<>();
}

}  // namespace berth::agent
