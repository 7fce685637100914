#include "agent/config.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>
#include <vector>

#include "agent/parts.h"
#include "k8s/api/json.h"
#include "k8s/api/read_settings.h"
#include "k8s/api/settings.h"

namespace berth::agent {
namespace {

void ReadParts(api::Json value, Config& config) {
  api::RejectUnknownKeys(value, PartNames());
  value.ForEachField([&](std::string_view name, api::Json on) {
    if (on) config.parts[std::string(name)] = on.Bool();
  });
}

void ReadPaths(api::Json value, Config& config) {
  static constexpr auto kPaths = std::to_array<std::pair<std::string_view, std::filesystem::path Host::*>>({
      {"kubelet", &Host::kubelet_root},
      {"kubeletConfig", &Host::kubelet_config},
      {"containerdConfig", &Host::containerd_config},
      {"driver", &Host::driver_root},
      {"driverLibraries", &Host::driver_libraries},
      {"imexTLS", &Host::imex_tls_folder},
      {"cdi", &Host::cdi_folder},
      {"state", &Host::state_folder},
      {"proc", &Host::proc_folder},
  });
  std::vector<std::string_view> keys;
  for (const auto& [key, field] : kPaths) {
    keys.push_back(key);
    if (!value[key]) continue;
    if (!value[key].View().starts_with('/')) value[key].Reject("must be an absolute path on the host");
    config.host.*field = value[key].String();
  }
  api::RejectUnknownKeys(value, keys);
}

void ReadApplicationXids(api::Json value, Config& config) {
  config.inspection.application_xids.emplace();
  for (const api::Json xid : value.Items()) config.inspection.application_xids->insert(api::ReadAtLeast(xid, 1));
}

void ReadMig(api::Json section, Config& config) {
  static constexpr auto kStrategies = std::to_array<std::string_view>({"mixed", "single"});
  api::RejectUnknownKeys(section, {"strategy", "layouts"});
  config.inspection.single_strategy = section["strategy"] && api::IndexOfChoice(section["strategy"], kStrategies) == 1;
  config.inspection.layouts = ReadMigLayouts(section["layouts"]);
}

void ReadReplicas(api::Json value, Config& config) {
  if (api::ReadAtLeast(value, 1) > kMostReplicas) value.Reject("must be at most " + std::to_string(kMostReplicas));
  config.inspection.replicas = static_cast<int>(value.Int());
}

struct ConfigKey {
  std::string_view name;
  void (*read)(api::Json value, Config& config);
};

constexpr auto kConfigKeys = std::to_array<ConfigKey>({
    {"parts", ReadParts},
    {"paths", ReadPaths},
    {"tuning", [](api::Json v, Config& c) { c.tuning = ReadTuningOptions(v); }},
    {"assumeCDI", [](api::Json v, Config& c) { c.inspection.assume_cdi = v.Bool(); }},
    {"applicationXids", ReadApplicationXids},
    {"containerHook", [](api::Json v, Config& c) { c.inspection.container_hook = v.Bool(); }},
    {"guardToolkit", [](api::Json v, Config& c) { c.inspection.guard_toolkit = v.Bool(); }},
    {"driverTimeout", [](api::Json v, Config& c) { c.inspection.driver_timeout = api::ReadPositiveSpan(v); }},
    {"evictOnFailure", [](api::Json v, Config& c) { c.evict_on_failure = v.Bool(); }},
    {"gpuDirect", [](api::Json v, Config& c) { c.inspection.gpu_direct = v.Bool(); }},
    {"gpuReplicas", ReadReplicas},
    {"installDriver", [](api::Json v, Config& c) { c.inspection.install_driver = v.Strings(); }},
    {"mig", ReadMig},
    {"repair", [](api::Json v, Config& c) { c.inspection.repair = ReadRepairSettings(v); }},
    {"metrics", [](api::Json v, Config& c) { c.metrics = ReadMonitorSettings(v); }},
    {"plugin", [](api::Json v, Config& c) { c.plugin = plugin::ReadPluginSettings(v); }},
});

Config ReadConfigKeys(api::Json root) {
  if (!root.is_object()) root.Reject("the configuration must be a map of keys to values");
  std::vector<std::string_view> names(kConfigKeys.size());
  std::ranges::transform(kConfigKeys, names.begin(), &ConfigKey::name);
  api::RejectUnknownKeys(root, names);
  Config config;
  for (const ConfigKey& key : kConfigKeys) {
    if (root[key.name]) key.read(root[key.name], config);
  }
  config.inspection.health = IsOn(config, "health");
  config.inspection.offers = IsOn(config, "plugin");
  config.inspection.gpus = std::ranges::any_of(
      PartNames(), [&](std::string_view part) { return IsOn(config, part) && part != "topology" && part != "tuning"; });
  return config;
}

}  // namespace

Result<Config> LoadConfig(const std::string& path) {
  if (path.empty()) return Config{};
  return api::ReadSettings(api::ReadDocuments(path), api::DisplayName(path), ReadConfigKeys);
}

}  // namespace berth::agent
