#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "k8s/api/meta.h"

namespace berth::api {

struct Requirement {
  // kUnknown matches nothing.
  enum class Operator : uint8_t { kIn, kNotIn, kExists, kDoesNotExist, kGt, kLt, kUnknown };

  std::string key;
  Operator op = Operator::kIn;
  std::vector<std::string> values;

  auto operator<=>(const Requirement&) const = default;
};

// matchLabels are held as In requirements. With none, it matches everything.
struct LabelSelector {
  std::vector<Requirement> requirements;

  auto operator<=>(const LabelSelector&) const = default;
};

// With no requirements, it matches no node.
struct NodeSelectorTerm {
  std::vector<Requirement> expressions;
  std::vector<Requirement> fields;

  auto operator<=>(const NodeSelectorTerm&) const = default;
};

// Matches a node that any term matches.
struct NodeSelector {
  std::vector<NodeSelectorTerm> terms;

  auto operator<=>(const NodeSelector&) const = default;
};

// On a node or on a device.
struct Taint {
  std::string key;
  std::string value;
  std::string effect;

  auto operator<=>(const Taint&) const = default;
};

struct Toleration {
  std::string key;
  // "Equal", "Exists", or "Gt" or "Lt" for a taint whose value is a greater or lesser integer. No other tolerates.
  std::string op = "Equal";
  std::string value;
  std::string effect;
  std::optional<int64_t> seconds;

  auto operator<=>(const Toleration&) const = default;
};

bool Matches(const Requirement& requirement, const Labels& labels);
bool Matches(const LabelSelector& selector, const Labels& labels);
bool Matches(const NodeSelectorTerm& term, std::string_view node_name, const Labels& labels);
bool Matches(const NodeSelector& selector, std::string_view node_name, const Labels& labels);
bool Tolerates(const std::vector<Toleration>& tolerations, const Taint& taint);

}  // namespace berth::api
