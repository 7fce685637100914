#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "k8s/api/meta.h"
#include "k8s/api/selectors.h"

// resource.k8s.io, in one form for all its versions.
namespace berth::api {

inline constexpr std::string_view kClaimFinalizer = "resource.kubernetes.io/delete-protection";
inline constexpr std::string_view kExtendedClaimAnnotation = "resource.kubernetes.io/extended-resource-claim";

struct VersionAttribute {
  std::string text;

  auto operator<=>(const VersionAttribute&) const = default;
};

// monostate is a value of a kind that berth does not know, such as a list.
using Attribute = std::variant<std::monostate, int64_t, bool, std::string, VersionAttribute>;

struct RequestPolicy {
  struct Range {
    Quantity min;
    std::optional<Quantity> max;
    std::optional<Quantity> step;

    auto operator<=>(const Range&) const = default;
  };

  std::optional<Quantity> default_value;
  std::vector<Quantity> valid_values;
  std::optional<Range> valid_range;

  auto operator<=>(const RequestPolicy&) const = default;
};

struct DeviceCapacity {
  Quantity value;
  // As written, because CEL's isInteger depends on the spelling.
  std::string text;
  // At most one. A vector keeps the many devices without a policy small.
  std::vector<RequestPolicy> policy;

  auto operator<=>(const DeviceCapacity&) const = default;
};

// Counters that a slice offers, or that a device draws from the set of that name.
struct CounterSet {
  std::string name;
  ResourceList counters;

  auto operator<=>(const CounterSet&) const = default;
};

// Which nodes reach a slice or a device. At most one is set.
struct NodeReach {
  std::string node_name;
  std::optional<NodeSelector> selector;
  bool all_nodes = false;

  auto operator<=>(const NodeReach&) const = default;
};

struct Device {
  std::string name;
  // Keys are as written: "id" or "domain/id".
  StringMap<Attribute> attributes;
  StringMap<DeviceCapacity> capacity;
  std::vector<CounterSet> consumes;
  NodeReach reach;
  std::vector<Taint> taints;
  bool allow_multiple_allocations = false;
  bool binds_to_node = false;
  std::vector<std::string> binding_conditions;
  std::vector<std::string> binding_failure_conditions;

  bool operator==(const Device&) const = default;
};

struct ResourceSliceSpec {
  std::string driver;
  std::string pool;
  int64_t generation = 0;
  int64_t slice_count = 0;
  NodeReach reach;
  bool per_device_reach = false;
  std::vector<Device> devices;
  std::vector<CounterSet> shared_counters;

  bool operator==(const ResourceSliceSpec&) const = default;
};

struct ResourceSlice {
  Meta meta;
  ResourceSliceSpec spec;
};

struct DeviceConfig {
  // In an allocation: "FromClass" or "FromClaim".
  std::string source;
  std::vector<std::string> requests;
  // The `opaque` object as JSON text, to be passed on untouched.
  std::string opaque;
  // The uid of the ComputeDomain whose channel it configures, or empty.
  std::string compute_domain;

  auto operator<=>(const DeviceConfig&) const = default;
};

// Here and below a selector is its CEL expression, or absent if it is of an unknown kind.
using DeviceSelectors = std::vector<std::optional<std::string>>;

struct DeviceClass {
  Meta meta;
  DeviceSelectors selectors;
  std::vector<DeviceConfig> config;
  std::string extended_resource_name;
};

struct DeviceTaintRule {
  // Each field that is set must match.
  struct Selector {
    std::optional<std::string> device_class;
    std::optional<std::string> driver;
    std::optional<std::string> pool;
    std::optional<std::string> device;
    DeviceSelectors selectors;
  };

  Meta meta;
  // An absent selector matches no device.
  std::optional<Selector> selector;
  Taint taint;
};

// A request's `exactly`, or one of its `firstAvailable`.
struct DeviceAsk {
  // Empty for `exactly`.
  std::string name;
  std::string device_class;
  DeviceSelectors selectors;
  std::string mode = "ExactCount";
  int64_t count = 1;
  bool admin_access = false;
  std::vector<Toleration> tolerations;
  ResourceList capacity;

  auto operator<=>(const DeviceAsk&) const = default;
};

struct DeviceRequest {
  std::string name;
  // In order of preference. Empty if the request is of an unknown kind.
  std::vector<DeviceAsk> alternatives;

  auto operator<=>(const DeviceRequest&) const = default;
};

struct DeviceConstraint {
  enum class Kind : uint8_t { kMatch, kDistinct, kUnknown };

  Kind kind = Kind::kUnknown;
  std::string attribute;
  std::vector<std::string> requests;

  auto operator<=>(const DeviceConstraint&) const = default;
};

struct ClaimSpec {
  std::vector<DeviceRequest> requests;
  std::vector<DeviceConstraint> constraints;
  std::vector<DeviceConfig> config;

  auto operator<=>(const ClaimSpec&) const = default;
};

struct DeviceResult {
  // "request" or "request/alternative".
  std::string request;
  std::string driver;
  std::string pool;
  std::string device;
  bool admin_access = false;
  std::vector<Toleration> tolerations;
  std::vector<std::string> binding_conditions;
  std::vector<std::string> binding_failure_conditions;
  // Empty unless the device is shared.
  std::string share_id;
  ResourceList consumed;

  auto operator<=>(const DeviceResult&) const = default;
};

struct Allocation {
  std::vector<DeviceResult> results;
  std::vector<DeviceConfig> config;
  std::optional<NodeSelector> node_selector;
  std::optional<Instant> timestamp;

  auto operator<=>(const Allocation&) const = default;
};

struct Consumer {
  std::string api_group;
  std::string resource;
  std::string name;
  std::string uid;

  [[nodiscard]] bool is_pod() const { return api_group.empty() && resource == "pods"; }
  auto operator<=>(const Consumer&) const = default;
};

struct DeviceStatus {
  std::string driver;
  std::string pool;
  std::string device;
  std::string share_id;
  std::vector<Condition> conditions;

  auto operator<=>(const DeviceStatus&) const = default;
};

struct ResourceClaim {
  Meta meta;
  ClaimSpec spec;
  std::optional<Allocation> allocation;
  std::vector<Consumer> reserved_for;
  std::vector<DeviceStatus> device_statuses;
};

struct ResourceClaimTemplate {
  Meta meta;
  ClaimSpec spec;
};

}  // namespace berth::api
