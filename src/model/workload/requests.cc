#include "model/workload/requests.h"

#include <algorithm>
#include <string_view>

namespace berth::workload {
namespace {

void AddList(api::ResourceList& sum, const api::ResourceList& more) {
  for (const auto& [name, value] : more) sum[name] += value;
}

void RaiseTo(api::ResourceList& peak, const api::ResourceList& other) {
  for (const auto& [name, value] : other) peak[name] = std::max(peak[name], value);
}

void DropZeros(api::ResourceList& list) {
  std::erase_if(list, [](const auto& entry) { return !entry.second.positive(); });
}

}  // namespace

// max(sidecars + main containers, each init container + the sidecars started before it) + overhead
api::ResourceList EffectiveRequests(const api::PodSpec& spec) {
  api::ResourceList total;
  api::ResourceList init_peak;
  for (const api::Container& container : spec.containers) {
    if (container.role == api::Container::Role::kInit) {
      api::ResourceList during = total;
      AddList(during, container.requests);
      RaiseTo(init_peak, during);
    } else {
      AddList(total, container.requests);
    }
  }
  RaiseTo(total, init_peak);
  for (const auto& [name, value] : spec.pod_requests) {
    if (name == "cpu" || name == "memory" || name.starts_with("hugepages-")) total[name] = value;
  }
  AddList(total, spec.overhead);
  for (auto& [name, value] : total) {
    value = name == "cpu" ? Quantity::Millis(value.MilliValue()) : Quantity::Units(value.Value());
  }
  total["pods"] = Quantity::Units(1);
  DropZeros(total);
  return total;
}

// Volcano's Job controller also writes them as a ResourceQuota would: requests.cpu, limits.cpu, count/pods.
api::ResourceList MinimumResources(const api::PodGroupSpec& spec) {
  constexpr std::string_view kRequests = "requests.";
  api::ResourceList minimum;
  for (const auto& [name, value] : spec.min_resources) {
    if (name.starts_with("limits.") || name.starts_with("count/")) continue;
    Quantity& entry = minimum[name.starts_with(kRequests) ? name.substr(kRequests.size()) : name];
    entry = std::max(entry, value);
  }
  DropZeros(minimum);
  return minimum;
}

}  // namespace berth::workload
