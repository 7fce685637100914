#include "model/devices/device.h"

#include <charconv>
#include <utility>

#include "model/devices/packed.h"
#include "model/devices/product.h"

namespace berth::devices {
namespace {

// The first byte of an encoded attribute.
constexpr char kUnknownTag = '?';
constexpr char kIntTag = 'i';
constexpr char kTrueTag = 't';
constexpr char kFalseTag = 'f';
constexpr char kStringTag = 's';
constexpr char kVersionTag = 'v';

std::string EncodeAttribute(const api::Attribute& attribute) {
  if (const auto* text = std::get_if<std::string>(&attribute)) return kStringTag + *text;
  if (const auto* number = std::get_if<int64_t>(&attribute)) return kIntTag + std::to_string(*number);
  if (const auto* flag = std::get_if<bool>(&attribute)) return {*flag ? kTrueTag : kFalseTag};
  if (const auto* version = std::get_if<api::VersionAttribute>(&attribute)) return kVersionTag + version->text;
  return {kUnknownTag};
}

decltype(cel::Device::Attribute::value) DecodeAttribute(std::string_view encoded) {
  const std::string_view text = encoded.substr(1);
  switch (encoded.front()) {
    case kStringTag:
      return text;
    case kVersionTag:
      return cel::Device::Version{text};
    case kTrueTag:
      return true;
    case kFalseTag:
      return false;
    case kIntTag: {
      int64_t number = 0;
      std::from_chars(text.data(), text.data() + text.size(), number);
      return number;
    }
    default:
      return std::monostate();
  }
}

}  // namespace

Device PackDevice(const std::string& driver, api::Device device, Models& models) {
  std::erase_if(device.taints, [](const api::Taint& taint) { return !Repels(taint); });
  const auto* product = std::get_if<std::string>(FindAttribute(device, {"productName", "model", "product"}));
  const Location location = LocationOf(device);
  Model model{.driver = driver,
              .product = AsWords(product != nullptr ? *product : ""),
              .accelerator = DrivesAccelerators(AsWords(driver)),
              .capacity = std::move(device.capacity),
              .consumes = std::move(device.consumes),
              .reach = std::move(device.reach),
              .taints = std::move(device.taints),
              .shareable = device.allow_multiple_allocations,
              .binds_to_node = device.binds_to_node,
              .binding_conditions = std::move(device.binding_conditions),
              .binding_failure_conditions = std::move(device.binding_failure_conditions)};
  std::string values;
  model.attribute_keys.reserve(device.attributes.size());
  for (const auto& [key, value] : device.attributes) {
    model.attribute_keys.push_back(key);
    AppendField(values, EncodeAttribute(value));
  }
  values.shrink_to_fit();
  return {.model = models.Get(model),
          .location = location,
          .name = std::move(device.name),
          .attribute_values = std::move(values)};
}

bool Repels(const api::Taint& taint) { return taint.effect == "NoSchedule" || taint.effect == "NoExecute"; }

QualifiedName Qualify(std::string_view key, std::string_view driver) {
  const size_t slash = key.find('/');
  if (slash == std::string_view::npos) return {.domain = driver, .id = key};
  return {.domain = key.substr(0, slash), .id = key.substr(slash + 1)};
}

const api::Attribute* FindAttribute(const api::Device& device, std::initializer_list<std::string_view> ids) {
  for (const std::string_view id : ids) {
    for (const auto& [key, value] : device.attributes) {
      if (key.ends_with(id) && Qualify(key, {}).id == id) return &value;
    }
  }
  return nullptr;
}

std::string_view EncodedAttribute(const Device& device, std::string_view name) {
  const QualifiedName wanted = Qualify(name, device.model->driver);
  const bool may_be_bare = wanted.domain == device.model->driver;
  std::string_view values = device.attribute_values;
  std::string_view bare;
  for (const std::string& key : device.model->attribute_keys) {
    const std::string_view value = PopField(values);
    if (key == name) return value;
    if (may_be_bare && key == wanted.id) bare = value;
  }
  return bare;
}

bool IsOfUnknownKind(std::string_view encoded) { return encoded.starts_with(kUnknownTag); }

std::optional<std::string_view> StringIn(std::string_view encoded) {
  return encoded.starts_with(kStringTag) ? std::optional(encoded.substr(1)) : std::nullopt;
}

cel::Device AsVariable(const Device& device) {
  const Model& model = *device.model;
  cel::Device variable{.driver = model.driver, .allow_multiple_allocations = model.shareable};
  std::string_view values = device.attribute_values;
  for (const std::string& key : model.attribute_keys) {
    const auto [domain, id] = Qualify(key, model.driver);
    variable.attributes.push_back({.domain = domain, .id = id, .value = DecodeAttribute(PopField(values))});
  }
  for (const auto& [key, capacity] : model.capacity) {
    const auto [domain, id] = Qualify(key, model.driver);
    variable.capacity.push_back({.domain = domain, .id = id, .quantity = capacity.text});
  }
  return variable;
}

}  // namespace berth::devices
