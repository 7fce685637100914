#include "k8s/api/decode.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

namespace berth::api {
namespace {

// A copy of the whole object, which would double the memory that it takes.
constexpr std::string_view kLastAppliedAnnotation = "kubectl.kubernetes.io/last-applied-configuration";

Requirement DecodeRequirement(Json json) {
  using enum Requirement::Operator;
  static constexpr std::pair<std::string_view, Requirement::Operator> kOperators[] = {
      {"In", kIn}, {"NotIn", kNotIn}, {"Exists", kExists}, {"DoesNotExist", kDoesNotExist}, {"Gt", kGt}, {"Lt", kLt}};
  Requirement requirement{.key = json["key"].String(), .op = kUnknown, .values = json["values"].Strings()};
  const std::string_view name = json["operator"].View();
  for (const auto& [spelling, op] : kOperators) {
    if (spelling == name) requirement.op = op;
  }
  return requirement;
}

}  // namespace

std::string DescribeError(std::string_view kind, Json object, const FieldError& error) {
  const auto text = [&](std::string_view key) {
    const bool readable = object.is_object() && object["metadata"].is_object() && object["metadata"][key].is_string();
    return readable ? object["metadata"][key].View() : std::string_view();
  };
  std::string_view field = error.path();
  field.remove_prefix(std::min(object.Path().size(), field.size()));
  if (field.starts_with('.')) field.remove_prefix(1);

  std::string message(kind);
  if (!text("name").empty()) message += (kind.empty() ? "" : " ") + KeyOf(text("namespace"), text("name"));
  if (!message.empty()) message += ": ";
  if (!field.empty()) message.append(field).append(": ");
  return message + error.cause();
}

Meta DecodeMeta(Json metadata, std::string_view default_namespace) {
  Meta meta{
      .ns = default_namespace.empty() ? std::string() : DecodeString(metadata["namespace"], default_namespace),
      .name = metadata["name"].String(),
      .uid = metadata["uid"].String(),
      .resource_version = metadata["resourceVersion"].String(),
      .labels = DecodeLabels(metadata["labels"]),
      .finalizers = metadata["finalizers"].Strings(),
      .created = metadata["creationTimestamp"].Time().value_or(Instant()),
      .deleted = metadata["deletionTimestamp"].Time(),
  };
  metadata["annotations"].ForEachField([&](std::string_view key, Json value) {
    if (key != kLastAppliedAnnotation) meta.annotations.emplace_hint(meta.annotations.end(), key, value.View());
  });
  for (const Json& owner : metadata["ownerReferences"].Items()) {
    if (!owner["controller"].Bool()) continue;
    meta.controller = {.kind = owner["kind"].String(), .name = owner["name"].String(), .uid = owner["uid"].String()};
  }
  return meta;
}

Labels DecodeLabels(Json json) {
  Labels labels;
  json.ForEachField([&](std::string_view key, Json value) { labels.emplace_hint(labels.end(), key, value.View()); });
  return labels;
}

std::string DecodeString(Json json, std::string_view fallback) {
  const std::string_view text = json.View();
  return std::string(text.empty() ? fallback : text);
}

std::string DecodeChoice(Json json, std::string_view fallback, std::initializer_list<std::string_view> choices) {
  std::string text = DecodeString(json, fallback);
  if (text != fallback && std::ranges::find(choices, text) == choices.end()) {
    json.Doubt(fmt::format("\"{}\" is not one of {}", text, fmt::join(choices, ", ")));
  }
  return text;
}

void DoubtMisplaced(Json json, std::initializer_list<std::string_view> keys, std::string_view where) {
  for (const std::string_view key : keys) {
    if (const Json value = json[key]) value.Doubt(fmt::format("unknown field; it belongs {}", where));
  }
}

Quantity DecodeAmount(Json json) {
  const Quantity amount = json.AsQuantity();
  if (amount >= Quantity()) return amount;
  json.Doubt("must not be negative");
  return {};
}

ResourceList DecodeResourceList(Json json) {
  ResourceList list;
  json.ForEachField([&](std::string_view key, Json value) { list.emplace_hint(list.end(), key, DecodeAmount(value)); });
  return list;
}

int32_t DecodeInt32(Json json, int32_t fallback) {
  using Limits = std::numeric_limits<int32_t>;
  const int64_t value = json.Int(fallback);
  const int64_t clamped = std::clamp<int64_t>(value, Limits::min(), Limits::max());
  if (clamped != value) json.Doubt("does not fit in 32 bits");
  return static_cast<int32_t>(clamped);
}

int32_t DecodeCount(Json json, int32_t fallback) {
  const int32_t count = DecodeInt32(json, fallback);
  if (count < 0) json.Doubt("must not be negative");
  return std::max(count, 0);
}

Condition DecodeCondition(Json json) {
  return {.type = json["type"].String(),
          .status = json["status"].String(),
          .reason = json["reason"].String(),
          .message = json["message"].String(),
          .changed = json["lastTransitionTime"].Time()};
}

Taint DecodeTaint(Json json) {
  if (!json["effect"]) json["effect"].Doubt("is required");
  return {.key = json["key"].String(),
          .value = json["value"].String(),
          .effect = DecodeChoice(json["effect"], "", {"NoSchedule", "PreferNoSchedule", "NoExecute", "None"})};
}

Toleration DecodeToleration(Json json) {
  Toleration toleration{
      .key = json["key"].String(),
      .op = DecodeChoice(json["operator"], "Equal", {"Equal", "Exists", "Gt", "Lt"}),
      .value = json["value"].String(),
      .effect = DecodeChoice(json["effect"], "", {"NoSchedule", "PreferNoSchedule", "NoExecute", "None"})};
  if (const Json seconds = json["tolerationSeconds"]) toleration.seconds = seconds.Int();
  return toleration;
}

std::optional<LabelSelector> DecodeLabelSelector(Json json) {
  using enum Requirement::Operator;
  if (!json) return std::nullopt;
  LabelSelector selector;
  for (auto& [key, value] : DecodeLabels(json["matchLabels"])) {
    selector.requirements.push_back({.key = key, .op = kIn, .values = {std::move(value)}});
  }
  for (const Json& expression : json["matchExpressions"].Items()) {
    Requirement& requirement = selector.requirements.emplace_back(DecodeRequirement(expression));
    // Only node selectors compare numbers.
    if (requirement.op == kGt || requirement.op == kLt) requirement.op = kUnknown;
  }
  return selector;
}

NodeSelectorTerm DecodeNodeSelectorTerm(Json json) {
  return {.expressions = DecodeEach(json["matchExpressions"], DecodeRequirement),
          .fields = DecodeEach(json["matchFields"], DecodeRequirement)};
}

std::optional<NodeSelector> DecodeNodeSelector(Json json) {
  if (!json) return std::nullopt;
  return NodeSelector{.terms = DecodeEach(json["nodeSelectorTerms"], DecodeNodeSelectorTerm)};
}

}  // namespace berth::api
