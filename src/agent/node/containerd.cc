#include "agent/node/containerd.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace berth::agent {
namespace {

constexpr auto kContainerdConfigs = std::to_array<std::string_view>(
    {"/var/lib/rancher/k3s/agent/etc/containerd/config.toml", "/var/lib/rancher/rke2/agent/etc/containerd/config.toml",
     "/etc/containerd/config.toml"});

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

// Of a value or an array.
Words TomlItems(std::string text) {
  std::ranges::replace_if(text, [](char each) { return std::string_view("[],\"'").contains(each); }, ' ');
  const std::vector<std::string_view> items = WordsIn(text);
  return {items.begin(), items.end()};
}

// `config`, and then the files that it imports, which override it.
std::vector<std::filesystem::path> WithImports(const Host& host, const std::filesystem::path& config) {
  std::vector<std::filesystem::path> files = {config};
  for (const std::string& list : TomlValues(host.Read(config).value_or(""), "imports")) {
    for (const std::string& word : TomlItems(list)) {
      const std::filesystem::path pattern = config.parent_path() / word;
      for (const std::string& name : host.List(pattern.parent_path())) {
        if (fnmatch(pattern.filename().c_str(), name.c_str(), 0) == 0) files.push_back(pattern.parent_path() / name);
      }
    }
  }
  return files;
}

}  // namespace

std::filesystem::path ContainerdConfigPath(const Host& host) {
  if (!host.containerd_config.empty()) return host.containerd_config;
  const auto* found = std::ranges::find_if(kContainerdConfigs, [&](std::string_view each) { return host.Has(each); });
  return found == kContainerdConfigs.end() ? kContainerdConfigs.back() : *found;
}

std::optional<Words> ContainerdSetting(const Host& host, std::string_view key) {
  std::optional<Words> setting;
  for (const std::filesystem::path& file : WithImports(host, ContainerdConfigPath(host))) {
    for (const std::string& value : TomlValues(host.Read(file).value_or(""), key)) setting = TomlItems(value);
  }
  return setting;
}

}  // namespace berth::agent
