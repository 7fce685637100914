#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "k8s/api/dra.h"
#include "model/devices/classes.h"
#include "model/devices/selector_cache.h"

namespace berth::devices {

// The API's limits for one claim.
inline constexpr int64_t kMaxResults = 32;
inline constexpr size_t kMaxConstraints = 32;
inline constexpr size_t kMaxAlternatives = 8;

// A request's `exactly`, or one of its `firstAvailable`.
struct Ask {
  const api::DeviceAsk* spec = nullptr;
  // "request" or "request/alternative".
  std::string label;
  std::shared_ptr<const Class> device_class;
  SelectorList selectors;
  bool all = false;
  // The fewest devices that satisfy it.
  int64_t least = 1;
  // Bit i is set if the claim's constraint i applies.
  uint32_t constraints = 0;
};

struct Request {
  const api::DeviceRequest* spec = nullptr;
  std::vector<Ask> asks;

  [[nodiscard]] bool has_alternatives() const { return !asks.empty() && !asks.front().spec->name.empty(); }
};

struct Demand {
  // `claim` must outlive it.
  Demand(const api::ClaimSpec& claim, Classes& classes, SelectorCache& cache);

  const api::ClaimSpec* spec;
  std::vector<Request> requests;
  // What is wrong with the spec, whatever the classes are.
  std::optional<std::string> flaw;
  mutable Allowance allowance;
};

// The flaw, selectors that have proved too slow, or else what is wrong with a class that the demand names.
std::optional<std::string> ProblemOf(const Demand& demand);

// Whether the `requests` of a constraint or a config, where empty means all, take in this ask.
bool Covers(const std::vector<std::string>& names, const Request& request, const Ask& ask);

}  // namespace berth::devices
