#include "agent/tuning/kubelet.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/string_map.h"
#include "base/text.h"
#include "k8s/api/yaml.h"
#include "model/tuning/kubelet_config.h"
#include "model/tuning/yaml_output.h"

namespace berth::agent {
namespace {

constexpr std::string_view kUsualConfigDir = "/etc/kubernetes/kubelet.conf.d";
constexpr std::string_view kOwnDropInMark = "-berth-";
constexpr auto kFlagsThatOutrank = std::to_array<std::string_view>(
    {"--cpu-manager-policy", "--eviction-hard", "--kube-reserved", "--memory-manager-policy", "--reserved-cpus",
     "--reserved-memory", "--system-reserved", "--topology-manager-policy"});
// Each overrides those before it.
constexpr std::array<std::string_view, 4> kUnitFolders = {"/lib/systemd/system", "/usr/lib/systemd/system",
                                                          "/usr/local/lib/systemd/system", "/etc/systemd/system"};

// Without comments, and with continued lines joined.
std::vector<std::string> LogicalLines(std::string_view text) {
  std::vector<std::string> lines;
  bool continued = false;
  for (std::string_view line : SplitAt(text, '\n')) {
    line = Trimmed(line);
    if (line.starts_with('#') || line.starts_with(';')) continue;
    if (!continued) lines.emplace_back();
    continued = line.ends_with('\\');
    lines.back() += continued ? std::string(line.substr(0, line.size() - 1)) + " " : std::string(line);
  }
  return lines;
}

// The path that `line` gives `flag`, or empty.
std::string PathAfter(std::string_view flag, std::string_view line) {
  for (size_t at = line.find(flag); at != std::string_view::npos; at = line.find(flag, at + 1)) {
    const size_t start = line.find_first_not_of("= \t\"'", at + flag.size());
    if (start != std::string_view::npos && line[start] == '/')
      return std::string(line.substr(start, line.find_first_of(" \t\"'", start) - start));
  }
  return "";
}

}  // namespace

KubeletSetup::KubeletSetup(const System& system, const TuningOptions& options) : system_(system), options_(options) {
  std::string unit;
  StringMap<std::string> drop_ins;
  for (const std::string_view folder : kUnitFolders) {
    const std::string path = fmt::format("{}/{}", folder, options.kubelet_unit);
    if (system.host.Has(path)) unit = path;
    for (const std::string& drop_in : system.Glob(path + ".d/*.conf")) drop_ins[drop_in.substr(path.size())] = drop_in;
  }
  if (!unit.empty()) ReadUnitFile(unit);
  for (const auto& [name, path] : drop_ins) {
    if (!name.contains(kOwnDropInMark)) ReadUnitFile(path);
  }
  if (!options.kubelet_config_dir.empty()) config_dir_ = options.kubelet_config_dir;
  if (!system.host.kubelet_config.empty()) config_file_ = system.host.kubelet_config;
  ReadOwnConfigs();
}

void KubeletSetup::ReadUnitFile(const std::string& path) {
  const auto note_flag = [&](std::string_view line) {
    if (std::string folder = PathAfter("--config-dir", line); !folder.empty()) config_dir_ = std::move(folder);
    if (std::string file = PathAfter("--config", line); !file.empty()) config_file_ = std::move(file);
    for (const std::string_view flag : kFlagsThatOutrank) {
      if (line.contains(fmt::format("{}=", flag)) || line.contains(fmt::format("{} ", flag))) overrides_.insert(flag);
    }
  };
  for (const std::string_view line : LogicalLines(system_.Text(path))) {
    note_flag(line);
    const std::string_view key = Trimmed(line.substr(0, line.find('=')));
    const std::string value(Trimmed(line.substr(line.find('=') + 1)));
    if (key == "ExecStart") command_ = value;
    if (key != "EnvironmentFile") continue;
    for (const std::string& variable : LogicalLines(system_.Text(value.substr(value.starts_with('-') ? 1 : 0)))) {
      note_flag(variable);
    }
  }
}

std::vector<std::string> KubeletSetup::Caveats() const {
  std::vector<std::string> caveats = unread_;
  if (!has_unit() && config_dir_.empty()) {
    caveats.push_back(
        fmt::format("there is no {}; start the kubelet with --config-dir={}", options_.kubelet_unit, kUsualConfigDir));
  }
  if (!overrides_.empty()) {
    caveats.push_back(fmt::format("the kubelet's flags outrank the profile; remove {} from {}",
                                  fmt::join(overrides_, ", "), options_.kubelet_unit));
  }
  return caveats;
}

std::string KubeletSetup::Disagreement(const tuning::Profile& profile) const {
  const auto wanted = tuning::KubeletConfigOf(profile)["cpuManagerPolicy"].get<std::string>();
  const std::string policy = SavedCpuPolicy().value_or(wanted);
  if (policy == wanted) return "";
  return fmt::format(
      "the kubelet has started with the CPU manager policy {}, not {}; check its flags and its --config-dir", policy,
      wanted);
}

void KubeletSetup::ReadOwnConfigs() {
  std::vector<std::string> files =
      system_.Glob((config_dir_.empty() ? std::string(kUsualConfigDir) : config_dir_) + "/*.conf");
  std::erase_if(files, [](const std::string& file) { return file.ends_with("/90-berth-tuning.conf"); });
  std::ranges::sort(files);
  files.insert(files.begin(), config_file_);

  for (const std::string& file : files) {
    const Result<api::Documents> read = api::ReadDocuments(system_.host.At(file));
    if (read && !read->documents.empty()) own_configs_.push_back(read->documents.front().json);
    if (!read && system_.host.Has(file))
      unread_.push_back(read.error().message + "; what this file reserves is not kept");
  }
}

std::vector<Item> KubeletSetup::Items(const tuning::Profile& profile) const {
  const std::string folder = config_dir_.empty() ? std::string(kUsualConfigDir) : config_dir_;
  std::vector<Item> items = {
      OwnFile(folder + "/90-berth-tuning.conf", tuning::ToYaml(tuning::KubeletConfigOf(profile, own_configs_)))};
  if (has_unit() && config_dir_.empty()) {
    items.push_back(OwnFile(UnitDropIn("config-dir"),
                            fmt::format("[Service]\nExecStart=\nExecStart={} --config-dir={}\n", command_, folder)));
  }
  return items;
}

Item KubeletSetup::ResetAtNextStart() const {
  const std::string path = UnitDropIn("reset");
  // systemd goes on running the line until it reloads, but the first removal then fails.
  return OwnFile(
      path, fmt::format("[Service]\nExecStartPre=-/bin/sh -c 'rm \"$$0\" 2>/dev/null && rm -f \"$$@\"' {} \"{}\"\n",
                        path, fmt::join(StateFiles(), "\" \"")));
}

std::vector<std::string> KubeletSetup::StateFiles() const {
  return {system_.host.kubelet_root / "cpu_manager_state", system_.host.kubelet_root / "memory_manager_state"};
}

std::optional<std::string> KubeletSetup::SavedCpuPolicy() const {
  const auto state = nlohmann::json::parse(system_.Text(StateFiles().front()), nullptr, false);
  if (!state.contains("policyName") || !state["policyName"].is_string()) return std::nullopt;
  return state["policyName"].get<std::string>();
}

std::string KubeletSetup::UnitDropIn(std::string_view name) const {
  return fmt::format("/etc/systemd/system/{}.d/zz{}{}.conf", options_.kubelet_unit, kOwnDropInMark, name);
}

}  // namespace berth::agent
