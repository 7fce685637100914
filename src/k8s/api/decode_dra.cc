#include <string>
#include <utility>

#include "k8s/api/decode.h"
#include "k8s/api/unsupported_field.h"

namespace berth::api {
namespace {

std::optional<std::string> OptionalString(Json json) { return json ? std::optional(json.String()) : std::nullopt; }
std::optional<Quantity> OptionalAmount(Json json) { return json ? std::optional(DecodeAmount(json)) : std::nullopt; }

Attribute DecodeAttribute(Json json) {
  if (const Json value = json["string"]) return value.String();
  if (const Json value = json["int"]) return value.Int();
  if (const Json value = json["version"]) return VersionAttribute{value.String()};
  if (const Json value = json["bool"]) return value.Bool();
  if (!json["strings"] && !json["ints"] && !json["versions"] && !json["bools"]) {
    json.Doubt("needs one of int, bool, string and version");
  }
  return std::monostate();
}

RequestPolicy DecodeRequestPolicy(Json json) {
  RequestPolicy policy{.default_value = OptionalAmount(json["default"]),
                       .valid_values = DecodeEach(json["validValues"], DecodeAmount)};
  if (const Json range = json["validRange"]) {
    policy.valid_range = {
        .min = DecodeAmount(range["min"]), .max = OptionalAmount(range["max"]), .step = OptionalAmount(range["step"])};
  }
  return policy;
}

DeviceCapacity DecodeDeviceCapacity(Json json) {
  const Json value = json["value"];
  DeviceCapacity capacity{.value = value.AsQuantity(),
                          .text = value && !value.is_string() ? value.Dump() : value.String("0")};
  if (capacity.value < Quantity()) value.Doubt("must not be negative");
  if (const Json policy = json["requestPolicy"]) capacity.policy.push_back(DecodeRequestPolicy(policy));
  return capacity;
}

CounterSet DecodeCounterSet(Json json, std::string_view name_field) {
  CounterSet set{.name = json[name_field].String()};
  json["counters"].ForEachField(
      [&](std::string_view name, Json counter) { set.counters.emplace(name, DecodeAmount(counter["value"])); });
  return set;
}

NodeReach DecodeNodeReach(Json json) {
  return {.node_name = json["nodeName"].String(),
          .selector = DecodeNodeSelector(json["nodeSelector"]),
          .all_nodes = json["allNodes"].Bool()};
}

void TaintIfPresent(Json owner, const char* field, Device& device) {
  const Json value = owner[field];
  if (!value || value.Dump().size() <= std::string_view("{}").size()) return;
  device.taints.push_back({.key = std::string(kUnsupportedFieldTaint), .value = field, .effect = "NoSchedule"});
}

Device DecodeDevice(Json named, Json slice, DraLayout layout) {
  if (layout == DraLayout::kV1Beta1) {
    DoubtMisplaced(named, {"attributes", "capacity"}, "under basic in v1beta1");
  } else {
    DoubtMisplaced(named, {"basic"}, "to v1beta1 alone");
  }
  const Json json = layout == DraLayout::kV1Beta1 ? named["basic"] : named;
  Device device{
      .name = named["name"].String(),
      .consumes = DecodeEach(json["consumesCounters"], [](Json set) { return DecodeCounterSet(set, "counterSet"); }),
      .reach = DecodeNodeReach(json),
      .taints = DecodeEach(json["taints"], DecodeTaint),
      .allow_multiple_allocations = json["allowMultipleAllocations"].Bool(),
      .binds_to_node = json["bindsToNode"].Bool(),
      .binding_conditions = json["bindingConditions"].Strings(),
      .binding_failure_conditions = json["bindingFailureConditions"].Strings(),
  };
  json["attributes"].ForEachField([&](std::string_view name, Json value) {
    device.attributes.emplace_hint(device.attributes.end(), name, DecodeAttribute(value));
  });
  json["capacity"].ForEachField([&](std::string_view name, Json value) {
    device.capacity.emplace_hint(device.capacity.end(), name, DecodeDeviceCapacity(value));
  });
  TaintIfPresent(json, "nodeAllocatableResources", device);
  TaintIfPresent(json, "nodeAllocatableResourceMappings", device);
  TaintIfPresent(slice, "skipNodeOperations", device);
  for (const Json& set : json["consumesCounters"].Items()) TaintIfPresent(set, "compatibilityGroups", device);
  return device;
}

DeviceSelectors DecodeDeviceSelectors(Json json) {
  return DecodeEach(json, [](Json selector) { return OptionalString(selector["cel"]["expression"]); });
}

// Parameters are the driver's own affair, and may have any form.
std::string ComputeDomainOf(Json parameters) {
  if (!parameters.is_object() || !parameters["kind"].is_string()) return {};
  const bool channel = parameters["kind"].View() == "ComputeDomainChannelConfig";
  return channel && parameters["domainID"].is_string() ? parameters["domainID"].String() : "";
}

DeviceConfig DecodeDeviceConfig(Json json) {
  const Json opaque = json["opaque"];
  return {.source = json["source"].String(),
          .requests = json["requests"].Strings(),
          .opaque = opaque ? opaque.Dump() : "",
          .compute_domain = ComputeDomainOf(opaque["parameters"])};
}

DeviceAsk DecodeDeviceAsk(Json json, std::string name) {
  DeviceAsk ask{.name = std::move(name),
                .device_class = json["deviceClassName"].String(),
                .selectors = DecodeDeviceSelectors(json["selectors"]),
                .mode = DecodeString(json["allocationMode"], "ExactCount"),
                .count = json["count"].Int(),
                .admin_access = json["adminAccess"].Bool(),
                .tolerations = DecodeEach(json["tolerations"], DecodeToleration),
                .capacity = DecodeResourceList(json["capacity"]["requests"])};
  if (ask.count < 0) json["count"].Doubt("must not be negative");
  if (ask.count == 0 && ask.mode == "ExactCount") ask.count = 1;
  return ask;
}

DeviceRequest DecodeDeviceRequest(Json json, DraLayout layout) {
  DeviceRequest request{.name = json["name"].String(),
                        .alternatives = DecodeEach(json["firstAvailable"], [](Json alternative) {
                          return DecodeDeviceAsk(alternative, alternative["name"].String());
                        })};
  if (!request.alternatives.empty()) return request;
  if (layout == DraLayout::kV1Beta1) {
    DoubtMisplaced(json, {"exactly"}, "to v1beta2 and later");
    if (!json["deviceClassName"].View().empty()) request.alternatives.push_back(DecodeDeviceAsk(json, ""));
  } else {
    DoubtMisplaced(json, {"deviceClassName", "count", "allocationMode", "selectors"}, "under exactly");
    if (const Json exactly = json["exactly"]) request.alternatives.push_back(DecodeDeviceAsk(exactly, ""));
  }
  return request;
}

DeviceConstraint DecodeDeviceConstraint(Json json) {
  DeviceConstraint constraint{.requests = json["requests"].Strings()};
  if (const Json match = json["matchAttribute"]) {
    constraint.kind = DeviceConstraint::Kind::kMatch;
    constraint.attribute = match.String();
  } else if (const Json distinct = json["distinctAttribute"]) {
    constraint.kind = DeviceConstraint::Kind::kDistinct;
    constraint.attribute = distinct.String();
  }
  return constraint;
}

ClaimSpec DecodeClaimSpec(Json json, DraLayout layout) {
  DoubtMisplaced(json, {"requests", "constraints"}, "under devices");
  const Json devices = json["devices"];
  return {.requests = DecodeEach(devices["requests"], [&](Json each) { return DecodeDeviceRequest(each, layout); }),
          .constraints = DecodeEach(devices["constraints"], DecodeDeviceConstraint),
          .config = DecodeEach(devices["config"], DecodeDeviceConfig)};
}

DeviceResult DecodeDeviceResult(Json json) {
  return {.request = json["request"].String(),
          .driver = json["driver"].String(),
          .pool = json["pool"].String(),
          .device = json["device"].String(),
          .admin_access = json["adminAccess"].Bool(),
          .tolerations = DecodeEach(json["tolerations"], DecodeToleration),
          .binding_conditions = json["bindingConditions"].Strings(),
          .binding_failure_conditions = json["bindingFailureConditions"].Strings(),
          .share_id = json["shareID"].String(),
          .consumed = DecodeResourceList(json["consumedCapacity"])};
}

std::optional<Allocation> DecodeAllocation(Json json) {
  if (!json) return std::nullopt;
  return Allocation{.results = DecodeEach(json["devices"]["results"], DecodeDeviceResult),
                    .config = DecodeEach(json["devices"]["config"], DecodeDeviceConfig),
                    .node_selector = DecodeNodeSelector(json["nodeSelector"]),
                    .timestamp = json["allocationTimestamp"].Time()};
}

Consumer DecodeConsumer(Json json) {
  return {.api_group = json["apiGroup"].String(),
          .resource = json["resource"].String(),
          .name = json["name"].String(),
          .uid = json["uid"].String()};
}

DeviceStatus DecodeDeviceStatus(Json json) {
  return {.driver = json["driver"].String(),
          .pool = json["pool"].String(),
          .device = json["device"].String(),
          .share_id = json["shareID"].String(),
          .conditions = DecodeEach(json["conditions"], DecodeCondition)};
}

}  // namespace

DeviceClass DecodeDeviceClass(Json json, Meta meta) {
  const Json spec = json["spec"];
  return {.meta = std::move(meta),
          .selectors = DecodeDeviceSelectors(spec["selectors"]),
          .config = DecodeEach(spec["config"], DecodeDeviceConfig),
          .extended_resource_name = spec["extendedResourceName"].String()};
}

DeviceTaintRule DecodeDeviceTaintRule(Json json, Meta meta) {
  DeviceTaintRule rule{.meta = std::move(meta), .taint = DecodeTaint(json["spec"]["taint"])};
  if (const Json selector = json["spec"]["deviceSelector"]) {
    rule.selector = {.device_class = OptionalString(selector["deviceClassName"]),
                     .driver = OptionalString(selector["driver"]),
                     .pool = OptionalString(selector["pool"]),
                     .device = OptionalString(selector["device"]),
                     .selectors = DecodeDeviceSelectors(selector["selectors"])};
  }
  return rule;
}

ResourceSlice DecodeResourceSlice(Json json, Meta meta, DraLayout layout) {
  const Json spec = json["spec"];
  const Json pool = spec["pool"];
  for (const Json& field : {spec["driver"], pool["name"], pool["resourceSliceCount"]}) {
    if (!field) field.Doubt("is required");
  }
  return {
      .meta = std::move(meta),
      .spec = {
          .driver = spec["driver"].String(),
          .pool = pool["name"].String(),
          .generation = pool["generation"].Int(),
          .slice_count = pool["resourceSliceCount"].Int(),
          .reach = DecodeNodeReach(spec),
          .per_device_reach = spec["perDeviceNodeSelection"].Bool(),
          .devices = DecodeEach(spec["devices"], [&](Json device) { return DecodeDevice(device, spec, layout); }),
          .shared_counters = DecodeEach(spec["sharedCounters"], [](Json set) { return DecodeCounterSet(set, "name"); }),
      }};
}

ResourceClaim DecodeResourceClaim(Json json, Meta meta, DraLayout layout) {
  const Json status = json["status"];
  DoubtMisplaced(json["spec"], {"spec"}, "to a ResourceClaimTemplate");
  return {.meta = std::move(meta),
          .spec = DecodeClaimSpec(json["spec"], layout),
          .allocation = DecodeAllocation(status["allocation"]),
          .reserved_for = DecodeEach(status["reservedFor"], DecodeConsumer),
          .device_statuses = DecodeEach(status["devices"], DecodeDeviceStatus)};
}

ResourceClaimTemplate DecodeResourceClaimTemplate(Json json, Meta meta, DraLayout layout) {
  DoubtMisplaced(json["spec"], {"devices"}, "under spec.spec");
  return {.meta = std::move(meta), .spec = DecodeClaimSpec(json["spec"]["spec"], layout)};
}

}  // namespace berth::api
