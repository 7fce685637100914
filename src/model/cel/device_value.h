#pragma once

#include <optional>
#include <string_view>

#include "model/cel/selector.h"
#include "model/cel/value.h"

namespace berth::cel {

// Empty if `device` has no such field.
std::optional<Type> DeviceFieldType(std::string_view field);

// The fields of `device` as values. Its maps are built when they are first asked for.
class DeviceFields {
 public:
  explicit DeviceFields(const Device& device) : device_(device) {}

  // Empty if there is no such field. An attribute or capacity that cannot be read is a failure within its map, so
  // that it troubles only the selectors that use it.
  std::optional<Value> Get(std::string_view field);

 private:
  const Device& device_;
  std::optional<Value> attributes_;
  std::optional<Value> capacity_;
};

}  // namespace berth::cel
