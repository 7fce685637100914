#include "core/constraints/node_rules.h"

#include <algorithm>
#include <string_view>
#include <vector>

namespace berth::core {
namespace {

constexpr std::string_view kNodeGroupLabel = "volcano.sh/nodegroup-name";
// More than any one preferred term, whose weight is at most 100.
constexpr int64_t kSoftTaintPenalty = 300;
constexpr int64_t kNodeGroupWeight = 100;

bool HasLabels(const api::Node& node, const api::Labels& wanted) {
  return std::ranges::all_of(wanted, [&](const auto& label) {
    const std::string* value = Find(node.meta.labels, label.first);
    return value != nullptr && *value == label.second;
  });
}

bool HasAffinity(const api::Node& node, const api::NodeRules& rules) {
  return !rules.required || api::Matches(*rules.required, node.meta.name, node.meta.labels);
}

bool InGroup(const api::Node& node, const std::vector<std::string>& groups) {
  if (groups.empty()) return false;
  const std::string* group = Find(node.meta.labels, kNodeGroupLabel);
  return group != nullptr && std::ranges::find(groups, *group) != groups.end();
}

}  // namespace

bool Selects(const api::NodeRules& rules, const api::Node& node) {
  return HasLabels(node, rules.selector) && HasAffinity(node, rules);
}

const api::Taint* BarringTaint(const api::NodeRules& rules, const api::Node& node) {
  const auto found = std::ranges::find_if(node.taints, [&](const api::Taint& taint) {
    return (taint.effect == "NoSchedule" || taint.effect == "NoExecute") && !api::Tolerates(rules.tolerations, taint);
  });
  return found == node.taints.end() ? nullptr : &*found;
}

std::string NodeRefusal(const api::NodeRules& rules, const api::Node& node) {
  if (node.unschedulable &&
      !api::Tolerates(rules.tolerations, {.key = "node.kubernetes.io/unschedulable", .effect = "NoSchedule"})) {
    return "cordoned";
  }
  if (const api::Taint* taint = BarringTaint(rules, node)) {
    return "untolerated taint " + taint->key + (taint->value.empty() ? "" : "=" + taint->value) + ":" + taint->effect;
  }
  if (!HasLabels(node, rules.selector)) return "not matched by the pod's node selector";
  if (!HasAffinity(node, rules)) return "not matched by the pod's required node affinity";
  for (const std::string& feature : rules.features) {
    if (std::ranges::count(node.declared_features, feature) == 0) return "without the declared feature " + feature;
  }
  return {};
}

std::string NodeRefusal(const api::NodeGroupRules& rules, const api::Node& node) {
  if (InGroup(node, rules.forbidden)) return "in a node group that the queue forbids";
  if (!rules.required.empty() && !InGroup(node, rules.required)) return "not in a node group that the queue requires";
  return {};
}

int64_t NodePreference(const api::NodeRules& rules, const api::Node& node) {
  int64_t preference = 0;
  for (const api::PreferredNodeTerm& preferred : rules.preferred) {
    if (api::Matches(preferred.term, node.meta.name, node.meta.labels)) preference += preferred.weight;
  }
  for (const api::Taint& taint : node.taints) {
    if (taint.effect == "PreferNoSchedule" && !api::Tolerates(rules.tolerations, taint)) {
      preference -= kSoftTaintPenalty;
    }
  }
  return preference;
}

int64_t NodePreference(const api::NodeGroupRules& rules, const api::Node& node) {
  return (InGroup(node, rules.preferred) ? kNodeGroupWeight : 0) -
         (InGroup(node, rules.avoided) ? kNodeGroupWeight : 0);
}

}  // namespace berth::core
