#include "core/engine/report/idle_quotas.h"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace berth::core {

bool IdleQuotas::AnyNodeHas(const std::string& name) {
  const ResourceId key = ledger_.names().Intern(name);
  const auto listed = [&](const Node* node) { return node->listed.Test(key.index()); };
  if (ledger_.names().IsGpu(key)) {
    const auto found = std::ranges::find(ledger_.gpu_keys(), key, &Ledger::GpuKey::id);
    return found == ledger_.gpu_keys().end() || found->nodes.Count() > 0;
  }
  const std::string* device_class = ledger_.inventory().ClassServing(name);
  const std::string of_devices = device_class != nullptr ? "deviceclass/" + *device_class : name;
  // A class of shareable devices has capacities and no count.
  const auto counts = [&](const auto& total) {
    return total.first == of_devices ||
           (of_devices.starts_with("deviceclass/") && total.first.ends_with("." + of_devices));
  };
  return std::ranges::any_of(ledger_.inventory().Totals(), counts) || std::ranges::any_of(ledger_.nodes(), listed);
}

std::string IdleQuotas::WarningFor(const Queue& queue) {
  if (ledger_.nodes().empty()) return {};
  if (std::exchange(epoch_, ledger_.epoch()) != ledger_.epoch()) known_.clear();
  const api::QueueSpec& spec = queue.spec();
  std::vector<std::string> found;
  for (const auto& [field, list] : {std::pair("capability", &spec.capability), std::pair("deserved", &spec.deserved),
                                    std::pair("guarantee", &spec.guarantee)}) {
    // The root deserves the cluster, whatever it states.
    if (queue.parent == nullptr && list != &spec.capability) continue;
    for (const auto& [name, amount] : *list) {
      const auto [entry, added] = known_.try_emplace(name);
      if (added) entry->second = AnyNodeHas(name);
      if (!entry->second) found.push_back(fmt::format("spec.{} names {}, which no node has", field, name));
    }
  }
  return fmt::format("{}", fmt::join(found, "; "));
}

}  // namespace berth::core
