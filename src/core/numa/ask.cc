#include "core/numa/ask.h"

#include <algorithm>
#include <utility>

namespace berth::core {
namespace {

bool MayBePinned(std::string_view resource, Quantity amount, bool guaranteed) {
  if (!amount.positive()) return false;
  if (resource == "cpu") return guaranteed && amount == Quantity::Units(amount.Value());
  return IsMemory(resource) ? guaranteed : resource.contains('/');
}

}  // namespace

bool IsMemory(std::string_view resource) { return resource == "memory" || resource.starts_with("hugepages-"); }

workload::Amounts NumaAsk::Peak() const {
  workload::Totals running;
  workload::Totals peak;
  for (const Container& container : containers) {
    running.Add(container.amounts);
    for (const auto& [key, value] : container.amounts) peak.at(key) = std::max(peak[key], running[key]);
    if (container.init) running.Subtract(container.amounts);
  }
  return peak.Entries();
}

NumaAsk NumaAskOf(const api::PodSpec& spec, workload::ResourceNames& names) {
  NumaAsk ask;
  for (const api::Container& container : spec.containers) {
    workload::Amounts amounts;
    for (const auto& [name, value] : container.requests) {
      if (MayBePinned(name, value, spec.guaranteed)) amounts.push_back({.key = names.Intern(name), .value = value});
    }
    if (amounts.empty()) continue;
    std::ranges::sort(amounts);
    ask.containers.push_back({.init = container.role == api::Container::Role::kInit, .amounts = std::move(amounts)});
  }
  return ask;
}

}  // namespace berth::core
