#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "core/engine/test_objects.h"

// Builders of the objects that describe the network and NUMA.
namespace berth::core::testing {

inline api::HyperNode MakeHyperNode(const std::string& name, int32_t tier, const std::vector<std::string>& nodes,
                                    const std::vector<std::string>& children = {}) {
  api::HyperNode object{.meta = MetaNamed(name), .spec = {.tier = tier}};
  for (const std::string& node : nodes) object.spec.members.push_back({.name = node});
  for (const std::string& child : children) {
    object.spec.members.push_back({.type = api::HyperNodeMember::Type::kHyperNode, .name = child});
  }
  return object;
}

// Every zone has `each`. `used` may leave out the last zones.
inline api::NodeResourceTopology MakeNumaReport(const std::string& node, size_t zones, const api::ResourceList& each,
                                                const std::vector<api::ResourceList>& used = {}) {
  api::NodeResourceTopology object{.meta = MetaNamed(node),
                                   .report = {.policy = api::NumaReport::Policy::kSingleNumaNode}};
  for (size_t i = 0; i < zones; ++i) {
    api::NumaZone zone{.name = "node-" + std::to_string(i), .capacity = each, .allocatable = each, .available = each};
    for (const auto& [name, amount] : i < used.size() ? used[i] : api::ResourceList()) zone.available[name] -= amount;
    object.report.zones.push_back(std::move(zone));
  }
  return object;
}

// "soft", a tier's number or a tier's name.
inline api::NetworkTopology MakeTopology(const std::string& text) {
  if (text == "soft") return {.hard = false};
  if (text.find_first_not_of("0123456789") != std::string::npos) return {.highest_tier_name = text};
  return {.highest_tier = std::stoi(text)};
}

}  // namespace berth::core::testing
