#include "core/quota/queue.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/workload/annotations.h"
#include "model/workload/sharing.h"
#include "model/workload/steering.h"

namespace berth::core {
namespace {

void ReadSharing(const api::Meta& queue, QueueLimits& limits) {
  const auto reject = [&](std::string_view key, std::string_view wanted) {
    limits.problem = fmt::format("annotation {}: \"{}\" is not {}", key, workload::Setting(queue, key), wanted);
  };
  for (const auto& [key, field] : {std::pair(workload::kMaxGpusPerUser, &limits.max_gpus_per_user),
                                   std::pair(workload::kMonthlyGpuHours, &limits.monthly_gpu_hours)}) {
    const std::string_view text = workload::Setting(queue, key);
    if (text.empty()) continue;
    const Result<Quantity> number = Quantity::Parse(text);
    if (number && *number >= Quantity()) {
      *field = std::min(*number, Quantity::Units(INT32_MAX));
    } else {
      reject(key, "a number of 0 or more");
    }
  }
  if (const std::string_view text = workload::Setting(queue, workload::kYieldAfter); !text.empty()) {
    limits.yield_after = text == "never" ? Duration::max() : workload::ReadDuration(text);
    if (!limits.yield_after) reject(workload::kYieldAfter, "a duration such as 2h, or never");
  }
  if (const std::string_view text = workload::Setting(queue, workload::kMovable); !text.empty()) {
    limits.movable = text == "true";
    if (text != "true" && text != "false") reject(workload::kMovable, "true or false");
  }
}

void ReadDefaults(const api::Meta& queue, QueueLimits& limits) {
  const auto reject = [&](std::string_view key, std::string_view wanted) {
    limits.problem = fmt::format("annotation {}: \"{}\" is not {}", key, workload::Setting(queue, key), wanted);
  };
  workload::DefaultTraits& defaults = limits.defaults;
  if (const std::string_view text = workload::Setting(queue, workload::kDefaultRunTime); !text.empty()) {
    defaults.run_time = workload::ReadDuration(text);
    if (defaults.run_time == Duration()) defaults.run_time.reset();
    if (!defaults.run_time) reject(workload::kDefaultRunTime, "a duration such as 4h");
  }
  if (const std::string_view text = workload::Setting(queue, workload::kDefaultNotice); !text.empty()) {
    defaults.notice = workload::ReadDuration(text);
    if (!defaults.notice) reject(workload::kDefaultNotice, "a duration such as 5m");
  }
  if (const std::string_view text = workload::Setting(queue, workload::kDefaultPreemptable); !text.empty()) {
    defaults.preemptable = text != "false";
    if (text != "true" && text != "false") reject(workload::kDefaultPreemptable, "true or false");
  }
}

}  // namespace

QueueLimits LimitsOf(const api::Meta& queue) {
  QueueLimits limits;
  for (std::string_view rest = workload::Setting(queue, workload::kAllowedNamespaces); !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find_first_of(", \n"));
    if (!name.empty()) limits.namespaces.emplace_back(name);
    rest.remove_prefix(std::min(rest.size(), name.size() + 1));
  }
  if (const std::string_view text = workload::Setting(queue, workload::kMaxPriority); !text.empty()) {
    limits.max_priority = workload::ReadInt(text);
    if (!limits.max_priority) {
      limits.problem = fmt::format("annotation {}: \"{}\" is not a whole number", workload::kMaxPriority, text);
    }
  }
  if (const std::string_view text = workload::Setting(queue, workload::kMaxRunTime); !text.empty()) {
    limits.max_run_time = workload::ReadDuration(text);
    if (limits.max_run_time.value_or(Duration()) == Duration()) {
      limits.max_run_time.reset();
      limits.problem = fmt::format("annotation {}: \"{}\" is not a duration such as 12h", workload::kMaxRunTime, text);
    }
  }
  ReadSharing(queue, limits);
  ReadDefaults(queue, limits);
  return limits;
}

Quantity AcceleratorsIn(const ResourceNames& names, const Amounts& amounts) {
  Quantity of_plugins;
  Quantity of_a_class;
  for (const auto& [key, value] : amounts) {
    if (names.IsAccelerator(key)) of_plugins += value;
    if (names.IsDeviceCount(key) || names.IsGpu(key)) of_a_class = std::max(of_a_class, value);
  }
  return std::min(std::max(of_plugins, of_a_class), Quantity::Units(INT32_MAX));
}

bool Queue::IsUnder(const Queue& ancestor) const {
  const Queue* queue = this;
  while (queue->depth > ancestor.depth) queue = queue->parent;
  return queue == &ancestor;
}

std::optional<Duration> MaxRunTime(const Queue& queue) {
  std::optional<Duration> least;
  for (const Queue* each = &queue; each != nullptr; each = each->parent) {
    if (const std::optional<Duration>& most = each->limits.max_run_time) least = std::min(least.value_or(*most), *most);
  }
  return least;
}

workload::DefaultTraits DefaultsOf(const Queue& queue) {
  workload::DefaultTraits defaults;
  for (const Queue* each = &queue; each != nullptr; each = each->parent) {
    const workload::DefaultTraits& own = each->limits.defaults;
    if (!defaults.run_time) defaults.run_time = own.run_time;
    if (!defaults.preemptable) defaults.preemptable = own.preemptable;
    if (!defaults.notice) defaults.notice = own.notice;
  }
  if (defaults.run_time) defaults.run_time = std::min(*defaults.run_time, MaxRunTime(queue).value_or(Duration::max()));
  return defaults;
}

const api::NodeGroupRules& NodeGroupsOf(const Queue& queue) {
  const Queue* each = &queue;
  while (each->parent != nullptr && each->spec().node_groups == api::NodeGroupRules()) each = each->parent;
  return each->spec().node_groups;
}

Quantity StatedShare(const Queue& queue, ResourceId key) {
  return std::max(workload::AmountOf(queue.stated, key), queue.guarantee[key]);
}

const Queue* CeilingBelow(const Queue& queue, const Amount& amount) {
  for (const Queue* each = &queue; each != nullptr; each = each->parent) {
    const Quantity* capability = workload::FindAmount(each->capability, amount.key);
    if (capability != nullptr && *capability < amount.value) return each;
  }
  return nullptr;
}

const Queue& CommonAncestor(const Queue& a, const Queue& b) {
  const Queue* left = &a;
  const Queue* right = &b;
  while (left != right) {
    if (left->depth > right->depth) {
      left = left->parent;
    } else {
      right = right->parent;
    }
  }
  return *left;
}

}  // namespace berth::core
