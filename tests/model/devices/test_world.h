#pragma once

#include <string>
#include <utility>
#include <vector>

#include "model/devices/inventory.h"

// Builders for tests.
namespace berth::devices::testing {

inline constexpr NodeId kNode{0};
inline const std::string kGpu = "gpu.example.com";

inline Quantity Amount(std::string_view text) { return Quantity::Parse(text).value(); }

inline api::DeviceCapacity MakeCapacity(const std::string& text) { return {.value = Amount(text), .text = text}; }

inline api::Node MakeNode(std::string name, api::Labels labels = {}) {
  return {.meta = {.name = std::move(name), .labels = std::move(labels)}};
}

inline api::NodeReach ReachByLabel(std::string key, std::string value) {
  const api::NodeSelectorTerm term{.expressions = {{.key = std::move(key), .values = {std::move(value)}}}};
  return {.selector = api::NodeSelector{.terms = {term}}};
}

// Selects the devices of the driver of the same name, unless given an expression.
inline api::DeviceClass MakeClass(const std::string& name, const std::string& expression = "") {
  return {.meta = {.name = name}, .selectors = {expression.empty() ? "device.driver == '" + name + "'" : expression}};
}

// A whole pool, named after its node.
inline api::ResourceSlice MakeSlice(const std::string& driver, const std::string& node,
                                    std::vector<api::Device> devices) {
  return {.meta = {.name = node + "-" + driver},
          .spec = {.driver = driver,
                   .pool = node,
                   .generation = 1,
                   .slice_count = 1,
                   .reach = {.node_name = node},
                   .devices = std::move(devices)}};
}

inline api::DeviceRequest Exactly(std::string name, api::DeviceAsk ask) {
  return {.name = std::move(name), .alternatives = {std::move(ask)}};
}

// One node, and all that bears on what it can give.
struct World {
  api::Node node = MakeNode("n0");
  std::vector<api::DeviceClass> classes;
  std::vector<api::ResourceSlice> slices;
  api::Allocation taken;

  void Fill(Inventory& inventory) const {
    inventory.Take(taken);
    inventory.PutNode(kNode, node);
    for (const api::DeviceClass& device_class : classes) inventory.Put(device_class);
    for (const api::ResourceSlice& slice : slices) inventory.Put(slice);
    inventory.Settle();
  }
};

inline Result<Solution, Shortfall> AllocateSpecs(Inventory& inventory, const std::vector<api::ClaimSpec>& claims,
                                                 const SearchOptions& options = {}, NodeId node = kNode) {
  std::vector<DemandPtr> demands;
  std::vector<std::string> uids(claims.size());
  std::vector<Wanted> wanted;
  for (size_t i = 0; i < claims.size(); ++i) {
    uids[i] = "claim-" + std::to_string(i);
    wanted.push_back({.demand = demands.emplace_back(inventory.Compile(claims[i])).get(), .uid = uids[i]});
  }
  return inventory.Allocate(node, wanted, options);
}

}  // namespace berth::devices::testing
