#include "scheduler/inputs/volcano_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "k8s/api/json.h"
#include "k8s/api/read_document.h"
#include "k8s/api/yaml.h"

namespace berth::scheduler {
namespace {

// What berth always does.
constexpr auto kBuiltInActions = std::to_array<std::string_view>({"enqueue", "allocate", "backfill"});
constexpr auto kBuiltInPlugins = std::to_array<std::string_view>(
    {"priority", "gang", "conformance", "drf", "predicates", "pdb", "cdp", "nodegroup", "capacity", "proportion"});

std::vector<std::string_view> SplitActions(std::string_view text) {
  constexpr std::string_view kSeparators = ", \t\r\n";
  std::vector<std::string_view> actions;
  for (size_t begin = text.find_first_not_of(kSeparators); begin != std::string_view::npos;) {
    const size_t end = text.find_first_of(kSeparators, begin);
    actions.push_back(text.substr(begin, end - begin));
    begin = text.find_first_not_of(kSeparators, end);
  }
  return actions;
}

void ReadActions(api::Json value, VolcanoConfig& config) {
  const std::vector<std::string_view> actions = SplitActions(value.View());
  if (actions.empty()) value.Reject("must name at least one action");
  config.defaults.reclaim = core::Policy::Reclaim::kOff;
  config.defaults.preemption = false;
  for (const std::string_view action : actions) {
    if (action == "reclaim" || action == "gangreclaim") {
      config.defaults.reclaim = core::Policy::Reclaim::kOnDemand;
    } else if (action == "preempt" || action == "gangpreempt") {
      config.defaults.preemption = true;
    } else if (std::ranges::find(kBuiltInActions, action) == kBuiltInActions.end()) {
      config.ignored.push_back(fmt::format("action {}", action));
    }
  }
}

void ReadPlugin(api::Json plugin, VolcanoConfig& config) {
  const std::string_view name = plugin["name"].View();
  if (name.empty()) plugin["name"].Reject("is required");
  if (std::ranges::find(kBuiltInPlugins, name) == kBuiltInPlugins.end()) {
    config.ignored.push_back(fmt::format("plugin {}", name));
    return;
  }
  if (name == "capacity" || name == "proportion") {
    const auto model = name == "capacity" ? core::Policy::QuotaModel::kCapacity : core::Policy::QuotaModel::kProportion;
    if (config.defaults.quota_model.value_or(model) != model)
      plugin.Reject("capacity and proportion exclude each other");
    config.defaults.quota_model = model;
  }
  plugin.ForEachField([&](std::string_view key, api::Json value) {
    if (key == "arguments") {
      value.ForEachField([&](std::string_view argument, api::Json) {
        config.ignored.push_back(fmt::format("argument {} of {}", argument, name));
      });
    } else if (key != "name" && value.Dump() != "true") {
      config.ignored.push_back(fmt::format("switch {} of {}", key, name));
    }
  });
}

VolcanoConfig ReadVolcanoKeys(api::Json root) {
  VolcanoConfig config;
  ReadActions(root["actions"], config);
  for (const api::Json tier : root["tiers"].Items()) {
    for (const api::Json plugin : tier["plugins"].Items()) ReadPlugin(plugin, config);
  }
  root.ForEachField([&](std::string_view key, api::Json value) {
    if (value && key != "actions" && key != "tiers") config.ignored.push_back(fmt::format("section {}", key));
  });
  return config;
}

}  // namespace

Result<VolcanoConfig> ParseVolcanoConfig(std::string_view text, std::string_view file) {
  const Result<api::Documents> parsed = api::ParseDocuments(text, file);
  if (!parsed) return std::unexpected(parsed.error());
  if (parsed->documents.empty()) return Fail(fmt::format("{}:1: is empty", file));
  return api::ReadDocument(parsed->documents.front(), file, ReadVolcanoKeys);
}

std::string EncodeVolcanoDefaults(const Config& defaults) {
  const core::Policy policy = defaults.Over({});
  return fmt::format(R"({{"reclaim":"{}","preemption":{},"quotaModel":"{}"}})",
                     policy.reclaim == core::Policy::Reclaim::kOff ? "off" : "onDemand", policy.preemption,
                     policy.quota_model == core::Policy::QuotaModel::kCapacity ? "capacity" : "proportion");
}

}  // namespace berth::scheduler
