#include "k8s/api/selectors.h"

#include <algorithm>
#include <charconv>
#include <optional>

namespace berth::api {
namespace {

std::optional<int64_t> LabelAsInteger(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

bool MatchesValue(const Requirement& requirement, std::optional<std::string_view> value) {
  using enum Requirement::Operator;
  const auto listed = [&] {
    return value && std::ranges::find(requirement.values, *value) != requirement.values.end();
  };
  switch (requirement.op) {
    case kIn:
      return listed();
    case kNotIn:
      return !listed();
    case kExists:
      return value.has_value();
    case kDoesNotExist:
      return !value;
    case kGt:
    case kLt: {
      if (!value || requirement.values.size() != 1) return false;
      const std::optional<int64_t> number = LabelAsInteger(*value);
      const std::optional<int64_t> bound = LabelAsInteger(requirement.values.front());
      return number && bound && (requirement.op == kGt ? *number > *bound : *number < *bound);
    }
    case kUnknown:
      break;
  }
  return false;
}

bool MatchesAll(const std::vector<Requirement>& requirements, const Labels& labels) {
  return std::ranges::all_of(requirements, [&](const Requirement& each) { return Matches(each, labels); });
}

// Unlike a label, it has no plus sign and no leading zero.
std::optional<int64_t> TaintAsInteger(const std::string& text) {
  const std::optional<int64_t> number = LabelAsInteger(text);
  return number && std::to_string(*number) == text ? number : std::nullopt;
}

bool ToleratesValue(const Toleration& toleration, const std::string& value) {
  if (toleration.op == "Exists") return true;
  if (toleration.op == "Equal") return toleration.value == value;
  const std::optional<int64_t> number = TaintAsInteger(value);
  const std::optional<int64_t> bound = TaintAsInteger(toleration.value);
  if (!number || !bound) return false;
  return (toleration.op == "Gt" && *number > *bound) || (toleration.op == "Lt" && *number < *bound);
}

}  // namespace

bool Matches(const Requirement& requirement, const Labels& labels) {
  const std::string* value = Find(labels, requirement.key);
  return value == nullptr ? MatchesValue(requirement, std::nullopt) : MatchesValue(requirement, *value);
}

bool Matches(const LabelSelector& selector, const Labels& labels) { return MatchesAll(selector.requirements, labels); }

bool Matches(const NodeSelectorTerm& term, std::string_view node_name, const Labels& labels) {
  if (term.expressions.empty() && term.fields.empty()) return false;
  return MatchesAll(term.expressions, labels) && std::ranges::all_of(term.fields, [&](const Requirement& field) {
           return field.key == "metadata.name" && MatchesValue(field, node_name);
         });
}

bool Matches(const NodeSelector& selector, std::string_view node_name, const Labels& labels) {
  return std::ranges::any_of(selector.terms,
                             [&](const NodeSelectorTerm& term) { return Matches(term, node_name, labels); });
}

bool Tolerates(const std::vector<Toleration>& tolerations, const Taint& taint) {
  return std::ranges::any_of(tolerations, [&](const Toleration& each) {
    return (each.effect.empty() || each.effect == taint.effect) && (each.key.empty() || each.key == taint.key) &&
           ToleratesValue(each, taint.value);
  });
}

}  // namespace berth::api
