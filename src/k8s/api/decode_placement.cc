#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <utility>

#include "k8s/api/decode.h"

namespace berth::api {
namespace {

constexpr std::string_view kRequiredKey = "requiredDuringSchedulingIgnoredDuringExecution";
constexpr std::string_view kPreferredKey = "preferredDuringSchedulingIgnoredDuringExecution";

// Collects whatever a pod's hard constraints say that the decoders would pass over. `field` names the value given.
class HardConstraintCheck {
 public:
  explicit HardConstraintCheck(std::vector<std::string>& unsupported) : unsupported_(&unsupported) {}

  void Affinity(Json affinity) {
    Keys(affinity, "spec.affinity", {"nodeAffinity", "podAffinity", "podAntiAffinity"});
    for (const std::string_view kind : {"nodeAffinity", "podAffinity", "podAntiAffinity"}) {
      const Json rules = affinity[kind];
      if (!rules) continue;
      const std::string field = fmt::format("spec.affinity.{}", kind);
      rules.ForEachField([&](std::string_view key, Json value) {
        if (value && key != kRequiredKey && !key.starts_with("preferred")) Note(field, key, value);
      });
      const std::string required = fmt::format("{}.{}", field, kRequiredKey);
      if (kind == "nodeAffinity") {
        NodeTerms(rules[kRequiredKey], required);
      } else {
        for (const Json& term : rules[kRequiredKey].Items()) PodTerm(term, required);
      }
    }
  }

  void Spread(Json constraint) {
    const std::string field = "spec.topologySpreadConstraints";
    Keys(constraint, field,
         {"labelSelector", "matchLabelKeys", "maxSkew", "minDomains", "nodeAffinityPolicy", "nodeTaintsPolicy",
          "topologyKey", "whenUnsatisfiable"});
    Choice(constraint, field, "whenUnsatisfiable", {"", "DoNotSchedule"});
    Choice(constraint, field, "nodeAffinityPolicy", {"", "Honor", "Ignore"});
    Choice(constraint, field, "nodeTaintsPolicy", {"", "Honor", "Ignore"});
    Selector(constraint["labelSelector"], field + ".labelSelector");
  }

 private:
  using Words = std::initializer_list<std::string_view>;

  void NodeTerms(Json selector, const std::string& field) {
    Keys(selector, field, {"nodeSelectorTerms"});
    const std::string terms = field + ".nodeSelectorTerms";
    for (const Json& term : selector["nodeSelectorTerms"].Items()) {
      Keys(term, terms, {"matchExpressions", "matchFields"});
      Requirements(term["matchExpressions"], terms + ".matchExpressions",
                   {"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"});
      Requirements(term["matchFields"], terms + ".matchFields", {"In", "NotIn"});
      for (const Json& each : term["matchFields"].Items())
        Choice(each, terms + ".matchFields", "key", {"metadata.name"});
    }
  }

  void PodTerm(Json term, const std::string& field) {
    Keys(term, field,
         {"labelSelector", "matchLabelKeys", "mismatchLabelKeys", "namespaceSelector", "namespaces", "topologyKey"});
    Selector(term["labelSelector"], field + ".labelSelector");
    Selector(term["namespaceSelector"], field + ".namespaceSelector");
  }

  void Selector(Json selector, const std::string& field) {
    Keys(selector, field, {"matchLabels", "matchExpressions"});
    Requirements(selector["matchExpressions"], field + ".matchExpressions", {"In", "NotIn", "Exists", "DoesNotExist"});
  }

  void Requirements(Json requirements, const std::string& field, Words operators) {
    for (const Json& requirement : requirements.Items()) {
      Keys(requirement, field, {"key", "operator", "values"});
      Choice(requirement, field, "operator", operators);
    }
  }

  void Keys(Json object, std::string_view field, Words known) {
    object.ForEachField([&](std::string_view key, Json value) {
      if (value && std::ranges::find(known, key) == known.end()) Note(field, key, value);
    });
  }

  void Choice(Json object, std::string_view field, std::string_view key, Words known) {
    if (std::ranges::find(known, object[key].View()) == known.end()) Note(field, key, object[key]);
  }

  void Note(std::string_view field, std::string_view key, Json value) {
    unsupported_->push_back(fmt::format("{}.{}: {}", field, key, value.Dump()));
  }

  std::vector<std::string>* unsupported_;
};

// An API server does this when it creates the pod, in recent versions. What it merged stands if the labels change.
void MergeLabelKeys(Json keys, Requirement::Operator op, const Meta& pod, std::optional<LabelSelector>& selector) {
  for (const Json& key : keys.Items()) {
    const std::string* value = Find(pod.labels, key.View());
    if (value == nullptr || !selector) continue;
    Requirement requirement{.key = key.String(), .op = op, .values = {*value}};
    const bool merged = std::ranges::any_of(selector->requirements, [&](const Requirement& each) {
      const bool stored = !pod.resource_version.empty();
      return each == requirement || (stored && each.key == requirement.key && each.op == op && each.values.size() == 1);
    });
    if (!merged) selector->requirements.push_back(std::move(requirement));
  }
}

std::string DecodeTopologyKey(Json json) {
  if (json.View().empty()) json.Doubt("is required");
  return json.String();
}

PodAffinityTerm DecodePodAffinityTerm(Json json, int32_t weight, const Meta& pod) {
  PodAffinityTerm term{.selector = DecodeLabelSelector(json["labelSelector"]),
                       .namespaces = json["namespaces"].Strings(),
                       .namespace_selector = DecodeLabelSelector(json["namespaceSelector"]),
                       .topology_key = DecodeTopologyKey(json["topologyKey"]),
                       .weight = weight};
  if (term.namespaces.empty() && !term.namespace_selector) term.namespaces = {pod.ns};
  MergeLabelKeys(json["matchLabelKeys"], Requirement::Operator::kIn, pod, term.selector);
  MergeLabelKeys(json["mismatchLabelKeys"], Requirement::Operator::kNotIn, pod, term.selector);
  return term;
}

int32_t DecodePositive(Json json) {
  const int32_t value = DecodeInt32(json, 1);
  if (value < 1) json.Doubt("must be at least 1");
  return std::max(value, 1);
}

std::vector<PodAffinityTerm> DecodePodAffinity(Json json, const Meta& pod) {
  std::vector<PodAffinityTerm> terms;
  for (const Json& term : json[kRequiredKey].Items()) terms.push_back(DecodePodAffinityTerm(term, 0, pod));
  for (const Json& weighted : json[kPreferredKey].Items()) {
    terms.push_back(DecodePodAffinityTerm(weighted["podAffinityTerm"], DecodePositive(weighted["weight"]), pod));
  }
  return terms;
}

PreferredNodeTerm DecodePreferredNodeTerm(Json json) {
  return {.weight = DecodePositive(json["weight"]), .term = DecodeNodeSelectorTerm(json["preference"])};
}

SpreadConstraint DecodeSpreadConstraint(Json json, const Meta& pod) {
  SpreadConstraint constraint{.selector = DecodeLabelSelector(json["labelSelector"]),
                              .topology_key = DecodeTopologyKey(json["topologyKey"]),
                              .max_skew = DecodePositive(json["maxSkew"]),
                              .min_domains = DecodePositive(json["minDomains"]),
                              .hard = json["whenUnsatisfiable"].View() != "ScheduleAnyway",
                              .honor_node_affinity = json["nodeAffinityPolicy"].View() != "Ignore",
                              .honor_node_taints = json["nodeTaintsPolicy"].View() == "Honor"};
  MergeLabelKeys(json["matchLabelKeys"], Requirement::Operator::kIn, pod, constraint.selector);
  return constraint;
}

}  // namespace

void DecodePlacementRules(Json spec, Pod& pod) {
  NodeRules& node_rules = pod.spec.node_rules;
  NeighbourRules& neighbour_rules = pod.spec.neighbour_rules;
  HardConstraintCheck check(pod.spec.unsupported);

  node_rules.selector = DecodeLabels(spec["nodeSelector"]);
  node_rules.tolerations = DecodeEach(spec["tolerations"], DecodeToleration);
  if (const Json affinity = spec["affinity"]) {
    node_rules.required = DecodeNodeSelector(affinity["nodeAffinity"][kRequiredKey]);
    node_rules.preferred = DecodeEach(affinity["nodeAffinity"][kPreferredKey], DecodePreferredNodeTerm);
    neighbour_rules.affinity = DecodePodAffinity(affinity["podAffinity"], pod.meta);
    neighbour_rules.anti_affinity = DecodePodAffinity(affinity["podAntiAffinity"], pod.meta);
    check.Affinity(affinity);
  }
  for (const Json& constraint : spec["topologySpreadConstraints"].Items()) {
    if (neighbour_rules.spread.emplace_back(DecodeSpreadConstraint(constraint, pod.meta)).hard)
      check.Spread(constraint);
  }
}

}  // namespace berth::api
