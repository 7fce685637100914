#include "model/devices/results.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <initializer_list>

#include "model/devices/capacity.h"

namespace berth::devices {
namespace {

// FNV-1a, with a final mix. It is spelled out so that share ids are the same on every platform.
uint64_t StableHash(uint64_t hash, std::initializer_list<std::string_view> parts) {
  constexpr uint64_t kPrime = 0x100000001b3;
  for (const std::string_view part : parts) {
    for (const char byte : part) hash = (hash ^ static_cast<unsigned char>(byte)) * kPrime;
    hash *= kPrime;
  }
  hash = (hash ^ (hash >> 32U)) * 0xd6e8feb86659fd93;
  return hash ^ (hash >> 32U);
}

// In the form of a version 4 UUID. A request never takes one device twice, so these parts make it unique.
std::string ShareId(std::string_view claim_uid, const api::DeviceResult& result) {
  const std::initializer_list<std::string_view> parts{claim_uid, result.request, result.driver, result.pool,
                                                      result.device};
  const uint64_t high = StableHash(0xcbf29ce484222325, parts);
  const uint64_t low = StableHash(high, parts);
  return fmt::format("{:08x}-{:04x}-4{:03x}-{:04x}-{:012x}", high >> 32U, (high >> 16U) & 0xffffU, high & 0xfffU,
                     (low >> 50U) | 0x8000U, low & 0xffff'ffff'ffffU);
}

api::DeviceResult ResultFor(const Ask& ask, const Device& device, std::string_view claim_uid) {
  const Model& model = *device.model;
  api::DeviceResult result{.request = ask.label,
                           .driver = model.driver,
                           .pool = device.slice->spec.pool,
                           .device = device.name,
                           .admin_access = ask.spec->admin_access,
                           .tolerations = ask.spec->tolerations,
                           .binding_conditions = model.binding_conditions,
                           .binding_failure_conditions = model.binding_failure_conditions};
  if (!model.shareable) return result;
  result.share_id = ShareId(claim_uid, result);
  for (const auto& [key, capacity] : model.capacity) {
    result.consumed[key] = ShareOf(key, capacity, ask.spec->capacity).value_or(Quantity());
  }
  return result;
}

void AddRequirements(std::vector<api::Requirement>& to, const std::vector<api::Requirement>& from) {
  for (const api::Requirement& requirement : from) {
    if (std::ranges::find(to, requirement) == to.end()) to.push_back(requirement);
  }
}

std::optional<api::NodeSelector> NodeSelectorFor(const Puzzle& puzzle, std::span<const Pick> picks,
                                                 const std::string& node_name) {
  api::NodeSelectorTerm term;
  for (const Pick& pick : picks) {
    const Device& device = *puzzle.slots[pick.candidate.slot].offer.device;
    const api::NodeReach& reach = ReachOf(device);
    // The API allows one term. Several cannot be merged, but this node is known to match.
    if (!reach.node_name.empty() || device.model->binds_to_node ||
        (reach.selector && reach.selector->terms.size() != 1)) {
      term = {};
      term.fields.emplace_back(api::Requirement{.key = "metadata.name"}).values.push_back(node_name);
      break;
    }
    if (!reach.selector) continue;
    AddRequirements(term.expressions, reach.selector->terms.front().expressions);
    AddRequirements(term.fields, reach.selector->terms.front().fields);
  }
  if (term.expressions.empty() && term.fields.empty()) return std::nullopt;
  api::NodeSelector selector;
  selector.terms.push_back(std::move(term));
  return selector;
}

// `chosen` has the ask that serves each of the demand's requests.
std::vector<api::DeviceConfig> ConfigFor(const Demand& demand, std::span<const Ask* const> chosen) {
  std::vector<api::DeviceConfig> config;
  for (size_t i = 0; i < chosen.size(); ++i) {
    const Class& used = *chosen[i]->device_class;
    const auto uses_it = [&](const Ask* ask) { return ask->device_class.get() == &used; };
    if (used.spec->config.empty() || std::ranges::any_of(chosen.first(i), uses_it)) continue;
    std::vector<std::string> users;
    for (const Ask* ask : chosen) {
      if (uses_it(ask)) users.push_back(ask->label);
    }
    for (const api::DeviceConfig& entry : used.spec->config) {
      config.push_back({.source = "FromClass", .requests = users, .opaque = entry.opaque});
    }
  }
  for (const api::DeviceConfig& entry : demand.spec->config) {
    bool applies = entry.requests.empty();
    for (size_t i = 0; i < chosen.size(); ++i)
      applies = applies || Covers(entry.requests, demand.requests[i], *chosen[i]);
    if (applies) config.push_back({.source = "FromClaim", .requests = entry.requests, .opaque = entry.opaque});
  }
  return config;
}

}  // namespace

Solution BuildSolution(const Puzzle& puzzle, std::span<const Wanted> claims, const std::string& node_name) {
  Solution solution;
  solution.allocations.reserve(claims.size());
  std::span<const Pick> rest = puzzle.picks;
  for (const Wanted& claim : claims) {
    const std::vector<Request>& requests = claim.demand->requests;
    std::array<const Ask*, kMaxResults> chosen{};
    size_t count = 0;
    for (size_t i = 0; i < requests.size(); ++i) {
      const Option& option = puzzle.options[rest[count].option];
      chosen[i] = option.ask;
      count += option.count;
      if (requests[i].has_alternatives()) {
        solution.alternatives.push_back(static_cast<uint8_t>(option.ask - requests[i].asks.data()));
      }
    }
    api::Allocation& allocation = solution.allocations.emplace_back();
    allocation.results.reserve(count);
    for (const Pick& pick : rest.first(count)) {
      allocation.results.push_back(
          ResultFor(*puzzle.options[pick.option].ask, *puzzle.slots[pick.candidate.slot].offer.device, claim.uid));
    }
    allocation.config = ConfigFor(*claim.demand, std::span(chosen).first(requests.size()));
    allocation.node_selector = NodeSelectorFor(puzzle, rest.first(count), node_name);
    rest = rest.subspan(count);
  }
  return solution;
}

}  // namespace berth::devices
