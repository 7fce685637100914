// The labels and annotations that Kueue's users write.

#include "model/workload/adapters/kueue.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <ranges>

#include "model/workload/adapters/adapter.h"
#include "model/workload/annotations.h"

namespace berth::workload {
namespace {

void AmendForKueue(const api::Meta& meta, int32_t parallelism, Membership& member) {
  const std::string_view queue = Setting(meta, kKueueQueue);
  if (queue.empty()) return;
  if (member.foreign_queue.empty()) member.foreign_queue = queue;
  if (const std::optional<int32_t> seconds = ReadInt(Setting(meta, kKueueRunTime)); seconds > 0 && !member.run_limit) {
    member.run_limit = std::chrono::seconds(*seconds);
  }
  // Kueue admits a Job's pods together.
  if (parallelism == 0 || !member.minimum.empty()) return;
  member.minimum = std::to_string(
      std::min(parallelism, ReadInt(Setting(meta, "kueue.x-k8s.io/job-min-parallelism")).value_or(parallelism)));
}

NamedTopology KueueTopology(const api::Meta& meta) {
  constexpr std::string_view kSlices = "kueue.x-k8s.io/podset-slice-required-topology";
  if (meta.annotations.contains(kSlices))
    return Fail(fmt::format("berth follows {} only where a slice is one Job of a JobSet", kSlices));
  const std::string_view required = Setting(meta, "kueue.x-k8s.io/podset-required-topology");
  const std::string_view label =
      required.empty() ? Setting(meta, "kueue.x-k8s.io/podset-preferred-topology") : required;
  if (label.empty()) return std::nullopt;
  return api::NetworkTopology{.hard = !required.empty(), .node_label = std::string(label)};
}

}  // namespace

bool QueueAliases::Put(const api::Meta& queue, bool exists) {
  const std::string_view list = exists ? Setting(queue, kLocalQueues) : "";
  const std::string* known = Find(lists_, queue.name);
  if (known != nullptr ? exists && *known == list : !exists) return false;
  const bool listed = !list.empty() || (known != nullptr && !known->empty());
  exists ? void(lists_[queue.name] = list) : void(lists_.erase(queue.name));
  if (!listed) return true;
  queues_.clear();
  for (const auto& [name, text] : lists_) {
    for (const auto& item : std::views::split(text, ',')) {
      std::string key(item.begin(), item.end());
      std::erase(key, ' ');
      queues_.emplace(std::move(key), name);
    }
  }
  return true;
}

std::string_view QueueAliases::Resolve(std::string_view ns, std::string_view name) const {
  if (name.empty()) return {};
  if (const std::string* queue = Find(queues_, api::KeyOf(ns, name))) return *queue;
  const auto found = lists_.find(name);
  // Every cluster has the queue "default", and in Kueue that is the usual name of a namespace's own.
  return found != lists_.end() && name != "default" ? std::string_view(found->first) : "";
}

Adapter KueueAdapter() {
  return {.gang_key = "kueue.x-k8s.io/pod-group-name",
          .minimum_key = "kueue.x-k8s.io/pod-group-total-count",
          .amend = AmendForKueue,
          .topology = KueueTopology};
}

}  // namespace berth::workload
