#pragma once

#include <compare>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/interner.h"
#include "k8s/api/dra.h"
#include "model/cel/selector.h"
#include "model/devices/location.h"

namespace berth::devices {

struct Device;
struct Slice;

// Everything about a device but its name and the values of its attributes. A fleet has few distinct models.
struct Model {
  std::string driver;
  // What the driver calls it, as AsWords gives it.
  std::string product;
  bool accelerator = true;
  std::vector<std::string> attribute_keys;
  StringMap<api::DeviceCapacity> capacity;
  std::vector<api::CounterSet> consumes;
  api::NodeReach reach;
  // Only those that keep requests off the device.
  std::vector<api::Taint> taints;
  bool shareable = false;
  bool binds_to_node = false;
  std::vector<std::string> binding_conditions;
  std::vector<std::string> binding_failure_conditions;

  auto operator<=>(const Model&) const = default;
};

using Models = Interner<Model, const Model>;

// What is taken of the device of one name in one pool, whether or not a slice lists it.
struct Usage {
  int32_t exclusive = 0;
  int32_t shares = 0;
  // How many slices list the name, and the device of the newest generation among them.
  int32_t listings = 0;
  const Device* newest = nullptr;
  // Summed over the shares.
  api::ResourceList consumed;

  [[nodiscard]] bool taken() const { return exclusive > 0 || shares > 0; }
};

struct Device {
  std::shared_ptr<const Model> model;
  Usage* usage = nullptr;
  // Dense among the listed devices, and given to another once this one has gone.
  uint32_t index = 0;
  // How many nodes can use the device, and the exclusive or of their ids, which names the node if there is just one.
  uint32_t reached_by = 0;
  uint32_t reached_by_xor = 0;
  Location location;
  std::vector<const api::Taint*> rule_taints;
  const Slice* slice = nullptr;
  std::string name;
  // One packed field for each of the model's attribute keys.
  std::string attribute_values;

  // Whether what is taken of it rules out any further ordinary request.
  [[nodiscard]] bool held() const { return usage->exclusive > 0 || (usage->shares > 0 && !model->shareable); }
};

Device PackDevice(const std::string& driver, api::Device device, Models& models);

// Effects other than NoSchedule and NoExecute only inform.
bool Repels(const api::Taint& taint);

struct QualifiedName {
  std::string_view domain;
  std::string_view id;
};

// A key without a domain belongs to the driver's.
QualifiedName Qualify(std::string_view key, std::string_view driver);

// The attribute with the first of these ids that the device has in any domain, or null.
const api::Attribute* FindAttribute(const api::Device& device, std::initializer_list<std::string_view> ids);

// The attribute called "domain/id", encoded so that two are equal just when their types and values are. Empty if the
// device lacks it.
std::string_view EncodedAttribute(const Device& device, std::string_view name);
bool IsOfUnknownKind(std::string_view encoded);
// Nothing unless it is a string.
std::optional<std::string_view> StringIn(std::string_view encoded);

// Borrows from `device`.
cel::Device AsVariable(const Device& device);

}  // namespace berth::devices
