#include "scheduler/inputs/config.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/input.h"
#include "k8s/api/decode.h"
#include "k8s/api/json.h"
#include "k8s/api/read_settings.h"
#include "k8s/api/settings.h"
#include "k8s/api/yaml.h"
#include "model/devices/product.h"

namespace berth::scheduler {
namespace {

using api::ReadAtLeast;
using api::ReadChoice;
using api::ReadPositiveSpan;
using api::ReadSpan;
using core::Policy;

constexpr size_t kMaxConfigBytes = size_t{64} << 10;

// Each in the order of its enumerators.
constexpr std::array<std::string_view, 3> kReclaimWords = {"onDemand", "strict", "off"};
constexpr std::array<std::string_view, 3> kEvictionWords = {"enabled", "reportOnly", "paused"};
constexpr std::array<std::string_view, 2> kQuotaModelWords = {"capacity", "proportion"};
constexpr std::array<std::string_view, 3> kAcceleratorWords = {"last", "exclusive", "open"};
constexpr std::array<std::string_view, 2> kOrderWords = {"fair", "submission"};
constexpr std::array<std::string_view, 3> kPlacementWords = {"pack", "bestFit", "spread"};

std::vector<std::string> ReadSchedulerNames(api::Json value) {
  std::vector<std::string> names = value.Strings();
  if (names.empty()) value.Reject("must name at least one scheduler");
  if (std::ranges::any_of(names, &std::string::empty)) value.Reject("must not have an empty name");
  return names;
}

std::vector<Policy::NetworkTier> ReadNetworkTiers(api::Json value) {
  std::vector<Policy::NetworkTier> tiers;
  for (const api::Json& entry : value.Items()) {
    api::RejectUnknownKeys(entry, {"name", "nodeLabel"});
    const std::string label = entry["nodeLabel"].String();
    if (label.empty()) entry["nodeLabel"].Reject("is required");
    const std::string name = entry["name"].String(label);
    for (const Policy::NetworkTier& lower : tiers) {
      if (lower.name == name || lower.node_label == label) entry.Reject("has the name or the label of a lower tier");
    }
    tiers.push_back({.name = name, .node_label = label});
  }
  return tiers;
}

std::vector<std::string> ReadPremiumModels(api::Json value) {
  std::vector<std::string> models = value.Strings();
  const auto is_blank = [](const std::string& model) { return devices::AsWords(model) == " "; };
  if (std::ranges::any_of(models, is_blank)) value.Reject("each model must have a letter or a digit");
  return models;
}

// Labels as in a pod's nodeSelector, or a selector with matchLabels and matchExpressions.
api::LabelSelector ReadNodePool(api::Json value) {
  api::LabelSelector pool;
  if (!value["matchLabels"] && !value["matchExpressions"]) {
    value.ForEachField([&](std::string_view key, api::Json label) {
      pool.requirements.push_back({.key = std::string(key), .values = {label.String()}});
    });
    return pool;
  }
  api::RejectUnknownKeys(value, {"matchLabels", "matchExpressions"});
  for (const api::Json& each : value["matchExpressions"].Items()) {
    api::RejectUnknownKeys(each, {"key", "operator", "values"});
    api::IndexOfChoice(each["operator"], std::to_array<std::string_view>({"In", "NotIn", "Exists", "DoesNotExist"}));
  }
  return api::DecodeLabelSelector(value).value_or(pool);
}

std::optional<Duration> ReadSpanOrNever(api::Json value) {
  return value.is_string() && value.View() == "never" ? std::nullopt : std::optional(ReadSpan(value));
}

void ReadControllers(api::Json value, Config& config) {
  api::RejectUnknownKeys(value, {kControllerNames.begin(), kControllerNames.end()});
  value.ForEachField([&](std::string_view name, api::Json on) {
    if (!on.Bool(true)) config.controllers_off.emplace(name);
  });
}

struct ConfigKey {
  std::string_view name;
  void (*read)(api::Json value, Config& config);
};

constexpr auto kConfigKeys = std::to_array<ConfigKey>({
    {"schedulerNames", [](api::Json v, Config& c) { c.scheduler_names = ReadSchedulerNames(v); }},
    {"nodeSelector", [](api::Json v, Config& c) { c.node_pool = ReadNodePool(v); }},
    {"reclaim", [](api::Json v, Config& c) { c.reclaim = ReadChoice<Policy::Reclaim>(v, kReclaimWords); }},
    {"preemption", [](api::Json v, Config& c) { c.preemption = v.Bool(); }},
    {"eviction", [](api::Json v, Config& c) { c.eviction = ReadChoice<Policy::Eviction>(v, kEvictionWords); }},
    {"maxEvictedDevicesPerMinute",
     [](api::Json v, Config& c) { c.max_evicted_devices_per_minute = ReadAtLeast(v, 0); }},
    {"quotaModel", [](api::Json v, Config& c) { c.quota_model = ReadChoice<Policy::QuotaModel>(v, kQuotaModelWords); }},
    {"acceleratorNodes",
     [](api::Json v, Config& c) { c.accelerator_nodes = ReadChoice<Policy::AcceleratorNodes>(v, kAcceleratorWords); }},
    {"placement", [](api::Json v, Config& c) { c.placement = ReadChoice<Policy::Placement>(v, kPlacementWords); }},
    {"premiumModels", [](api::Json v, Config& c) { c.premium_models = ReadPremiumModels(v); }},
    {"networkTiers", [](api::Json v, Config& c) { c.network_tiers = ReadNetworkTiers(v); }},
    {"brokenGangTimeout", [](api::Json v, Config& c) { c.broken_gang_timeout = ReadSpan(v); }},
    {"reserveAfter", [](api::Json v, Config& c) { c.reserve_after = ReadSpan(v); }},
    {"clusterAutoscaler", [](api::Json v, Config& c) { c.cluster_autoscaler = v.Bool(); }},
    {"admissionTimeout", [](api::Json v, Config& c) { c.admission_timeout = ReadPositiveSpan(v); }},
    {"maxReclaimDelay", [](api::Json v, Config& c) { c.max_reclaim_delay.emplace(ReadSpanOrNever(v)); }},
    {"order", [](api::Json v, Config& c) { c.order = ReadChoice<Policy::Order>(v, kOrderWords); }},
    {"usageHalfLife", [](api::Json v, Config& c) { c.usage_half_life = ReadPositiveSpan(v); }},
    {"rebalanceAfter", [](api::Json v, Config& c) { c.rebalance_after.emplace(ReadSpanOrNever(v)); }},
    {"yieldAfter", [](api::Json v, Config& c) { c.yield_after.emplace(ReadSpanOrNever(v)); }},
    {"drainAhead", [](api::Json v, Config& c) { c.drain_ahead = ReadSpan(v); }},
    {"bindingTimeout", [](api::Json v, Config& c) { c.binding_timeout = ReadPositiveSpan(v); }},
    {"searchBudget", [](api::Json v, Config& c) { c.search_budget = ReadAtLeast(v, 1); }},
    {"controllers", ReadControllers},
    {"cleanup", [](api::Json v, Config& c) { c.cleanup = cleanup::ReadSettings(v); }},
    {"profiles", [](api::Json v, Config& c) { c.profiles = profiles::ReadSettings(v); }},
});

std::string KnownConfigKeys() {
  std::vector<std::string_view> names(kConfigKeys.size());
  std::ranges::transform(kConfigKeys, names.begin(), &ConfigKey::name);
  return fmt::to_string(fmt::join(names, ", "));
}

Config ReadConfigKeys(api::Json root) {
  if (!root.is_object()) root.Reject("the configuration must be a map of keys to values");
  Config config{.source = root.Dump()};
  root.ForEachField([&](std::string_view name, api::Json value) {
    const auto* key = std::ranges::find(kConfigKeys, name, &ConfigKey::name);
    if (key == kConfigKeys.end()) value.Reject("unknown key; the keys are " + KnownConfigKeys());
    if (value) key->read(value, config);
  });
  return config;
}

}  // namespace

Policy Config::Over(Policy defaults) const {
  const auto set = [](auto& field, const auto& given) {
    if (given) field = *given;
  };
  set(defaults.scheduler_names, scheduler_names);
  set(defaults.node_pool, node_pool);
  set(defaults.reclaim, reclaim);
  set(defaults.preemption, preemption);
  set(defaults.eviction, eviction);
  if (max_evicted_devices_per_minute) defaults.max_evicted_devices_per_minute = max_evicted_devices_per_minute;
  set(defaults.quota_model, quota_model);
  set(defaults.accelerator_nodes, accelerator_nodes);
  set(defaults.placement, placement);
  set(defaults.premium_models, premium_models);
  set(defaults.network_tiers, network_tiers);
  set(defaults.broken_gang_timeout, broken_gang_timeout);
  set(defaults.reserve_after, reserve_after);
  set(defaults.cluster_autoscaler, cluster_autoscaler);
  set(defaults.admission_timeout, admission_timeout);
  set(defaults.max_reclaim_delay, max_reclaim_delay);
  set(defaults.order, order);
  set(defaults.usage_half_life, usage_half_life);
  set(defaults.rebalance_after, rebalance_after);
  set(defaults.yield_after, yield_after);
  set(defaults.drain_ahead, drain_ahead);
  set(defaults.binding_timeout, binding_timeout);
  set(defaults.search_budget, search_budget);
  return defaults;
}

Result<Config> ParseConfig(std::string_view text, std::string_view file) {
  return api::ReadSettings(api::ParseDocuments(text, file), file, ReadConfigKeys);
}

Result<std::string> ReadConfigText(const std::string& path) { return ReadFileUpTo(path, kMaxConfigBytes); }

Result<Policy> LoadPolicy(const std::string& path, const Policy& defaults) {
  const Result<std::string> text = ReadConfigText(path);
  if (!text) return std::unexpected(text.error());
  const Result<Config> config = ParseConfig(*text, path);
  if (!config) return std::unexpected(config.error());
  return config->Over(defaults);
}

std::string Describe(const Policy& policy) {
  const auto span_or_never = [](const std::optional<Duration>& span) { return span ? FormatDuration(*span) : "never"; };
  const std::optional<int64_t>& cap = policy.max_evicted_devices_per_minute;
  std::vector<std::string_view> tiers(policy.network_tiers.size());
  std::ranges::transform(policy.network_tiers, tiers.begin(), &Policy::NetworkTier::node_label);
  return fmt::format(
      "schedulerNames=[{}] reclaim={} preemption={} eviction={} maxEvictedDevicesPerMinute={} quotaModel={} "
      "acceleratorNodes={} placement={} premiumModels=[{}] brokenGangTimeout={} reserveAfter={} bindingTimeout={} "
      "searchBudget={} networkTiers=[{}] clusterAutoscaler={} admissionTimeout={} maxReclaimDelay={} "
      "order={} usageHalfLife={} rebalanceAfter={} yieldAfter={} drainAhead={}",
      fmt::join(policy.scheduler_names, ","), kReclaimWords.at(std::to_underlying(policy.reclaim)), policy.preemption,
      kEvictionWords.at(std::to_underlying(policy.eviction)), cap ? std::to_string(*cap) : "none",
      kQuotaModelWords.at(std::to_underlying(policy.quota_model)),
      kAcceleratorWords.at(std::to_underlying(policy.accelerator_nodes)),
      kPlacementWords.at(std::to_underlying(policy.placement)), fmt::join(policy.premium_models, ","),
      FormatDuration(policy.broken_gang_timeout), FormatDuration(policy.reserve_after),
      FormatDuration(policy.binding_timeout), policy.search_budget, fmt::join(tiers, ","), policy.cluster_autoscaler,
      FormatDuration(policy.admission_timeout), span_or_never(policy.max_reclaim_delay),
      kOrderWords.at(std::to_underlying(policy.order)), FormatDuration(policy.usage_half_life),
      span_or_never(policy.rebalance_after), span_or_never(policy.yield_after), FormatDuration(policy.drain_ahead));
}

}  // namespace berth::scheduler
