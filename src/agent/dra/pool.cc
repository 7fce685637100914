#include "agent/dra/pool.h"

#include <nlohmann/json.hpp>
#include <utility>
#include <variant>

namespace berth::agent::dra {
namespace {

// The lower of the API's two limits, which is for slices with taints or counters.
constexpr size_t kDevicesInASlice = 64;
constexpr size_t kCounterSetsInASlice = 8;

// Into as few new slices as will hold them.
template <typename T>
void Spread(std::vector<T> items, std::vector<T> api::ResourceSliceSpec::* list, size_t limit,
            std::vector<api::ResourceSliceSpec>& slices) {
  for (size_t i = 0; i < items.size(); ++i) {
    if (i % limit == 0) slices.emplace_back();
    (slices.back().*list).push_back(std::move(items[i]));
  }
}

nlohmann::json EncodeAttribute(const api::Attribute& attribute) {
  if (const auto* number = std::get_if<int64_t>(&attribute)) return {{"int", *number}};
  if (const auto* flag = std::get_if<bool>(&attribute)) return {{"bool", *flag}};
  if (const auto* version = std::get_if<api::VersionAttribute>(&attribute)) return {{"version", version->text}};
  return {{"string", std::get<std::string>(attribute)}};
}

nlohmann::json EncodeCapacity(const api::DeviceCapacity& capacity) {
  nlohmann::json json = {{"value", capacity.text}};
  for (const api::RequestPolicy& policy : capacity.policy) {
    nlohmann::json& encoded = json["requestPolicy"];
    encoded["default"] = policy.default_value->ToString();
    encoded["validRange"] = {{"min", policy.valid_range->min.ToString()},
                             {"step", policy.valid_range->step->ToString()}};
  }
  return json;
}

nlohmann::json EncodeCounters(const api::CounterSet& set, const char* name_key) {
  nlohmann::json json = {{name_key, set.name}};
  for (const auto& [name, amount] : set.counters) json["counters"][name]["value"] = amount.ToString();
  return json;
}

nlohmann::json EncodeDevice(const api::Device& device, std::string_view api_version) {
  nlohmann::json named = {{"name", device.name}};
  nlohmann::json& json = api_version.ends_with("/v1beta1") ? named["basic"] : named;
  for (const auto& [name, attribute] : device.attributes) json["attributes"][name] = EncodeAttribute(attribute);
  for (const auto& [name, capacity] : device.capacity) json["capacity"][name] = EncodeCapacity(capacity);
  for (const api::CounterSet& set : device.consumes)
    json["consumesCounters"].push_back(EncodeCounters(set, "counterSet"));
  for (const api::Taint& taint : device.taints) {
    json["taints"].push_back({{"key", taint.key}, {"value", taint.value}, {"effect", taint.effect}});
  }
  if (device.allow_multiple_allocations) json["allowMultipleAllocations"] = true;
  return named;
}

}  // namespace

api::DeviceCapacity CapacityOf(Quantity value) { return {.value = value, .text = value.ToString()}; }

std::vector<api::ResourceSliceSpec> SplitIntoSlices(Pool pool, const Features& features, std::string_view driver,
                                                    const std::string& node) {
  // By the name of their counters, which is empty for none.
  StringMap<std::vector<api::Device>> groups;
  for (api::Device& device : pool.devices) {
    if (!features.taints && !device.taints.empty()) continue;
    groups[device.consumes.empty() ? "" : device.consumes.front().name].push_back(std::move(device));
  }

  std::vector<api::ResourceSliceSpec> slices;
  Spread(std::move(groups[""]), &api::ResourceSliceSpec::devices, kDevicesInASlice, slices);
  for (const api::CounterSet& set : pool.counters) {
    std::vector<api::Device>& devices = groups[set.name];
    if (features.counters_apart) {
      Spread(std::move(devices), &api::ResourceSliceSpec::devices, kDevicesInASlice, slices);
    } else if (!devices.empty()) {
      slices.push_back({.devices = std::move(devices), .shared_counters = {set}});
    }
  }
  if (features.counters_apart) {
    Spread(std::move(pool.counters), &api::ResourceSliceSpec::shared_counters, kCounterSetsInASlice, slices);
  }
  if (slices.empty()) slices.emplace_back();
  for (api::ResourceSliceSpec& slice : slices) {
    slice.driver = driver;
    slice.pool = node;
    slice.slice_count = static_cast<int64_t>(slices.size());
    slice.reach.node_name = node;
  }
  return slices;
}

std::string EncodeSliceSpec(const api::ResourceSliceSpec& spec, std::string_view api_version) {
  nlohmann::json json = {{"driver", spec.driver}, {"nodeName", spec.reach.node_name}};
  json["pool"] = {{"name", spec.pool}, {"generation", spec.generation}, {"resourceSliceCount", spec.slice_count}};
  for (const api::Device& device : spec.devices) json["devices"].push_back(EncodeDevice(device, api_version));
  for (const api::CounterSet& set : spec.shared_counters) json["sharedCounters"].push_back(EncodeCounters(set, "name"));
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace berth::agent::dra
