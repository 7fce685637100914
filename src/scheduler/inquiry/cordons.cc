#include "scheduler/inquiry/cordons.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "model/gpu_reports/node_keys.h"
#include "model/workload/annotations.h"

namespace berth::inquiry {
namespace {

using Cordon = core::Diagnosis::Cordon;

constexpr std::string_view kReason = "berth.dev/reason";

// Kubernetes has no field for it, so each tool uses an annotation of its own.
std::string ReasonOf(const api::Node& node) {
  for (const auto& [key, value] : node.meta.annotations) {
    const bool of_a_cordon = key.contains("cordon") || key.contains("drain") || key.contains("maintenance");
    if (key == kReason || (of_a_cordon && key.ends_with("reason"))) return value;
  }
  return {};
}

// `device` is "driver/pool/device", and a pool's name may have slashes.
bool Taints(const api::DeviceTaintRule& rule, const Cordon& cordon) {
  if (!rule.selector || rule.taint.key != cordon.taint) return false;
  const std::string& id = cordon.device;
  const size_t first = id.find('/');
  const size_t last = id.rfind('/');
  const auto matches = [](const std::optional<std::string>& wanted, const std::string& is) {
    return !wanted || wanted == is;
  };
  return matches(rule.selector->driver, id.substr(0, first)) && matches(rule.selector->device, id.substr(last + 1)) &&
         matches(rule.selector->pool, id.substr(first + 1, last - first - 1));
}

}  // namespace

void Cordons::Put(const api::Object& object) {
  Erase(object);
  if (const auto* rule = std::get_if<api::DeviceTaintRule>(&object)) {
    if (!workload::Setting(rule->meta, kReason).empty()) rules_[rule->meta.name] = *rule;
  } else if (const auto* node = std::get_if<api::Node>(&object)) {
    const std::string& name = node->meta.name;
    if (node->unschedulable) of_nodes_[name].push_back({.node = name, .reason = ReasonOf(*node)});
    for (const auto& [key, reason] : node->meta.annotations) {
      if (!key.starts_with(gpu_reports::kCordonPrefix)) continue;
      of_nodes_[name].push_back(
          {.node = name, .device = key.substr(gpu_reports::kCordonPrefix.size()), .reason = reason});
    }
  }
}

void Cordons::Erase(const api::Object& object) {
  if (std::holds_alternative<api::DeviceTaintRule>(object)) rules_.erase(api::MetaOf(object).name);
  if (std::holds_alternative<api::Node>(object)) of_nodes_.erase(api::MetaOf(object).name);
}

void Cordons::Explain(core::Diagnosis& diagnosis) const {
  std::vector<Cordon> tainted = std::exchange(diagnosis.cordons, {});
  for (const std::string& node : std::exchange(diagnosis.selected_nodes, {})) {
    if (const std::vector<Cordon>* found = Find(of_nodes_, node))
      diagnosis.cordons.insert(diagnosis.cordons.end(), found->begin(), found->end());
  }
  for (Cordon& cordon : tainted) {
    for (const auto& [name, rule] : rules_) {
      if (Taints(rule, cordon)) cordon.reason = workload::Setting(rule.meta, kReason);
    }
    cordon.device.erase(0, cordon.device.rfind('/') + 1);
    // The agent turns a cordon into a taint.
    const std::vector<Cordon>* own = Find(of_nodes_, cordon.node);
    if (own == nullptr || std::ranges::count(*own, cordon.device, &Cordon::device) == 0)
      diagnosis.cordons.push_back(std::move(cordon));
  }
  std::ranges::stable_sort(diagnosis.cordons, {}, [](const Cordon& each) {
    return std::tuple(each.reason.empty(), std::string_view(each.node));
  });
}

}  // namespace berth::inquiry
