#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "controllers/settings/cleanup.h"
#include "controllers/settings/profiles.h"
#include "core/engine/policy.h"

namespace berth::scheduler {

// On the root Queue: the leader's Config::source, so that commands elsewhere decide as it does.
inline constexpr std::string_view kConfigAnnotation = "berth.dev/scheduler-config";

// The keys of `controllers`.
inline constexpr std::array<std::string_view, 5> kControllerNames = {"admission", "cleanup", "computeDomains", "jobs",
                                                                     "profiles"};

// The keys that a configuration file sets; docs/configuration.md describes each. The rest keep their defaults.
struct Config {
  std::optional<std::vector<std::string>> scheduler_names;
  std::optional<api::LabelSelector> node_pool;
  std::optional<core::Policy::Reclaim> reclaim;
  std::optional<bool> preemption;
  std::optional<core::Policy::Eviction> eviction;
  std::optional<int64_t> max_evicted_devices_per_minute;
  std::optional<core::Policy::QuotaModel> quota_model;
  std::optional<core::Policy::AcceleratorNodes> accelerator_nodes;
  std::optional<core::Policy::Placement> placement;
  std::optional<std::vector<std::string>> premium_models;
  std::optional<std::vector<core::Policy::NetworkTier>> network_tiers;
  std::optional<Duration> broken_gang_timeout;
  std::optional<Duration> reserve_after;
  std::optional<bool> cluster_autoscaler;
  std::optional<Duration> admission_timeout;
  std::optional<Duration> binding_timeout;
  // In these three, the inner one is empty for `never`.
  std::optional<std::optional<Duration>> max_reclaim_delay;
  std::optional<std::optional<Duration>> rebalance_after;
  std::optional<std::optional<Duration>> yield_after;
  std::optional<core::Policy::Order> order;
  std::optional<Duration> usage_half_life;
  std::optional<Duration> drain_ahead;
  std::optional<int64_t> search_budget;
  std::set<std::string, std::less<>> controllers_off;
  cleanup::Settings cleanup;
  profiles::Settings profiles;

  // What these were read from, as JSON. Empty for a file with no document.
  std::string source;

  // `defaults` with these keys set.
  [[nodiscard]] core::Policy Over(core::Policy defaults) const;

  // Whether the change from `old` alters what is watched, so that the scheduler must start afresh.
  [[nodiscard]] bool NeedsRestartFrom(const Config& old) const { return controllers_off != old.controllers_off; }

  bool operator==(const Config&) const = default;
};

// Reads YAML or JSON. An unknown key or a bad value is an error, as "file:line: key: cause".
Result<Config> ParseConfig(std::string_view text, std::string_view file);

// The text of the configuration file at `path`.
Result<std::string> ReadConfigText(const std::string& path);

// `defaults` with the keys of the file at `path`.
Result<core::Policy> LoadPolicy(const std::string& path, const core::Policy& defaults = {});

// On one line, in the words of the file.
std::string Describe(const core::Policy& policy);

}  // namespace berth::scheduler
