#include "model/devices/demand.h"

#include <fmt/core.h>

#include <algorithm>

namespace berth::devices {
namespace {

std::optional<std::string> FlawOfAsk(const Ask& ask) {
  const api::DeviceAsk& spec = *ask.spec;
  if (spec.device_class.empty()) return "it names no device class";
  if (!ask.all && spec.mode != "ExactCount") return fmt::format("allocation mode \"{}\" is unknown", spec.mode);
  if (ask.least < 1) return fmt::format("its count is {}, but must be at least 1", spec.count);
  for (const auto& [key, amount] : spec.capacity) {
    if (amount < Quantity()) return fmt::format("it asks for a negative amount of {}", key);
  }
  return ask.selectors.problem();
}

std::optional<std::string> FlawOfRequests(const std::vector<Request>& requests) {
  Int128 least = 0;
  for (const Request& request : requests) {
    if (request.asks.empty()) {
      return fmt::format("request \"{}\" has neither exactly nor firstAvailable, and berth knows no other kind",
                         request.spec->name);
    }
    if (request.asks.size() > kMaxAlternatives) {
      return fmt::format("request \"{}\" has more than {} alternatives", request.spec->name, kMaxAlternatives);
    }
    for (const Ask& ask : request.asks) {
      if (const auto flaw = FlawOfAsk(ask)) return fmt::format("request \"{}\": {}", ask.label, *flaw);
    }
    least += std::ranges::min_element(request.asks, {}, &Ask::least)->least;
  }
  if (least <= kMaxResults) return std::nullopt;
  return fmt::format("it asks for {} devices, but a claim holds at most {}", least, kMaxResults);
}

bool NamesRequest(const std::string& name, const std::vector<Request>& requests) {
  return std::ranges::any_of(requests, [&](const Request& request) {
    return request.spec->name == name || std::ranges::find(request.asks, name, &Ask::label) != request.asks.end();
  });
}

std::optional<std::string> FlawOfConstraints(const Demand& demand) {
  const std::vector<api::DeviceConstraint>& constraints = demand.spec->constraints;
  if (constraints.size() > kMaxConstraints) return fmt::format("it has more than {} constraints", kMaxConstraints);
  for (size_t i = 0; i < constraints.size(); ++i) {
    if (constraints[i].kind == api::DeviceConstraint::Kind::kUnknown) {
      return fmt::format(
          "constraints[{}] has neither matchAttribute nor distinctAttribute, and berth knows no other kind", i);
    }
    for (const std::string& name : constraints[i].requests) {
      if (!NamesRequest(name, demand.requests)) {
        return fmt::format("constraints[{}] names request \"{}\", which the claim does not have", i, name);
      }
    }
  }
  return std::nullopt;
}

}  // namespace

Demand::Demand(const api::ClaimSpec& claim, Classes& classes, SelectorCache& cache)
    : spec(&claim), allowance(cache.work) {
  for (const api::DeviceRequest& request_spec : claim.requests) {
    Request& request = requests.emplace_back(Request{.spec = &request_spec});
    for (const api::DeviceAsk& ask_spec : request_spec.alternatives) {
      const bool all = ask_spec.mode == "All";
      Ask ask{.spec = &ask_spec,
              .label = ask_spec.name.empty() ? request_spec.name : request_spec.name + "/" + ask_spec.name,
              .device_class = classes.Named(ask_spec.device_class),
              .selectors = SelectorList(ask_spec.selectors, cache, &allowance),
              .all = all,
              .least = all ? 1 : ask_spec.count};
      for (size_t i = 0; i < std::min(claim.constraints.size(), kMaxConstraints); ++i) {
        if (Covers(claim.constraints[i].requests, request, ask)) ask.constraints |= 1U << i;
      }
      request.asks.push_back(std::move(ask));
    }
  }
  flaw = FlawOfRequests(requests);
  if (!flaw) flaw = FlawOfConstraints(*this);
}

std::optional<std::string> ProblemOf(const Demand& demand) {
  if (demand.flaw) return demand.flaw;
  if (demand.allowance.exhausted()) {
    return fmt::format(
        "its selectors are too costly: over the cluster's devices they take more than {} steps; make them simpler, or "
        "keep their loops apart from attributes that differ for every device, such as a UUID",
        Allowance::kSpareSteps);
  }
  for (const Request& request : demand.requests) {
    for (const Ask& ask : request.asks) {
      const Class& named = *ask.device_class;
      if (!named.spec) return fmt::format("request \"{}\": device class {} does not exist", ask.label, named.name);
      if (const auto& problem = named.selectors.problem()) {
        return fmt::format("request \"{}\": device class {}: {}", ask.label, named.name, *problem);
      }
    }
  }
  return std::nullopt;
}

bool Covers(const std::vector<std::string>& names, const Request& request, const Ask& ask) {
  return names.empty() || std::ranges::any_of(names, [&](const std::string& name) {
           return name == request.spec->name || name == ask.label;
         });
}

}  // namespace berth::devices
