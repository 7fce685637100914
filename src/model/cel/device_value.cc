#include "model/cel/device_value.h"

#include <map>
#include <utility>

#include "model/cel/libraries.h"
#include "model/cel/text.h"

namespace berth::cel {
namespace {

Value ValueOf(const Device::Attribute& attribute) {
  if (const auto* number = std::get_if<int64_t>(&attribute.value)) return Value::Int(*number);
  if (const auto* truth = std::get_if<bool>(&attribute.value)) return Value::Bool(*truth);
  if (const auto* text = std::get_if<std::string_view>(&attribute.value)) return Value::String(*text);
  if (const auto* version = std::get_if<Device::Version>(&attribute.value)) return SemverFrom(version->text);
  return Value::Failure("the attribute " + Excerpt(attribute.id) + " is of an unsupported kind, such as a list");
}

Value ValueOf(const Device::Capacity& capacity) { return QuantityFrom(capacity.quantity); }

template <typename Item>
Value ByDomain(const std::vector<Item>& items) {
  std::map<std::string_view, std::vector<Entry>> grouped;
  for (const Item& item : items)
    grouped[item.domain].push_back({.key = Value::String(item.id), .value = ValueOf(item)});
  std::vector<Entry> domains;
  domains.reserve(grouped.size());
  for (auto& [domain, entries] : grouped) {
    domains.push_back({.key = Value::String(domain), .value = Value::Map(std::move(entries))});
  }
  return Value::Map(std::move(domains)).WithEmptyDefault();
}

}  // namespace

std::optional<Type> DeviceFieldType(std::string_view field) {
  Type text{Kind::kString};
  if (field == "driver") return text;
  if (field == "allowMultipleAllocations") return Type{Kind::kBool};
  if (field == "attributes") return MapOf(text, MapOf(text, {Kind::kAny}));
  if (field == "capacity") return MapOf(text, MapOf(text, {Kind::kQuantity}));
  return std::nullopt;
}

std::optional<Value> DeviceFields::Get(std::string_view field) {
  if (field == "driver") return Value::String(device_.driver);
  if (field == "allowMultipleAllocations") return Value::Bool(device_.allow_multiple_allocations);
  if (field == "attributes") {
    if (!attributes_) attributes_ = ByDomain(device_.attributes);
    return attributes_;
  }
  if (field == "capacity") {
    if (!capacity_) capacity_ = ByDomain(device_.capacity);
    return capacity_;
  }
  return std::nullopt;
}

}  // namespace berth::cel
