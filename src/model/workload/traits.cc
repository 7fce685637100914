#include "model/workload/traits.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "model/workload/accelerators.h"
#include "model/workload/annotations.h"
#include "model/workload/sharing.h"
#include "model/workload/steering.h"
#include "model/workload/trait_settings.h"

namespace berth::workload {
namespace {

constexpr int32_t kSystemCriticalPriority = 2'000'000'000;

bool UsesAccelerators(const api::PodSpec& spec) {
  const auto accelerator = [](const auto& request) {
    return request.second.positive() && NamesAnAccelerator(request.first);
  };
  return !spec.claims.empty() || std::ranges::any_of(spec.containers, [&](const api::Container& container) {
    return std::ranges::any_of(container.requests, accelerator);
  });
}

}  // namespace

Traits TraitsOf(const api::Pod& pod, const api::Meta* group, const DefaultTraits& defaults) {
  const auto setting = [&](std::string_view key) {
    const std::string_view own = Setting(pod.meta, key);
    return own.empty() && group != nullptr ? Setting(*group, key) : own;
  };
  Traits traits;
  const auto& controller = pod.meta.controller;
  traits.daemon = controller && (controller->kind == "DaemonSet" || controller->kind == "Node");
  traits.essential = pod.meta.ns == "kube-system" || (traits.daemon && !UsesAccelerators(pod.spec));
  traits.critical = pod.spec.priority.value_or(0) >= kSystemCriticalPriority;
  traits.preemptable = defaults.preemptable.value_or(true);
  if (const std::string_view text = setting(kPreemptable); !text.empty()) traits.preemptable = ReadsAsTrue(text);
  traits.cooldown = ReadDuration(setting(kCooldown)).value_or(Duration());
  traits.notice = ReadDuration(setting(kEvictionNotice)).value_or(defaults.notice.value_or(Duration()));
  if (const std::string_view text = setting(kMovable); !text.empty()) traits.movable = ReadsAsTrue(text);
  traits.run_limit = ReadDuration(setting(kRunningEstimate));
  if (const auto deadline = pod.spec.active_deadline) {
    traits.run_limit = std::min(traits.run_limit.value_or(*deadline), *deadline);
  }
  if (!traits.run_limit && !traits.daemon) traits.run_limit = defaults.run_time;
  traits.held = IsHeld(pod.meta) || (group != nullptr && IsHeld(*group));
  traits.task_priority = ReadInt(Setting(pod.meta, kTaskPriority)).value_or(pod.spec.priority.value_or(0));
  return traits;
}

bool SameTraits(const api::Meta& a, const api::Meta& b) {
  return std::ranges::all_of(std::array{kPreemptable, kCooldown, kRunningEstimate, kEvictionNotice, kMovable, kHold},
                             [&](std::string_view key) { return Setting(a, key) == Setting(b, key); });
}

}  // namespace berth::workload
