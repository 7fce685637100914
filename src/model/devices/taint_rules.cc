#include "model/devices/taint_rules.h"

#include <tuple>
#include <utility>

namespace berth::devices {
namespace {

auto FieldsOf(const api::DeviceTaintRule::Selector& selector) {
  return std::tie(selector.device_class, selector.driver, selector.pool, selector.device, selector.selectors);
}

bool CoversPool(const api::DeviceTaintRule::Selector& selector, const Slice& slice) {
  return (!selector.pool || *selector.pool == slice.spec.pool) &&
         (!selector.driver || *selector.driver == slice.spec.driver);
}

}  // namespace

void TaintRules::Put(api::DeviceTaintRule rule) {
  if (!rule.selector || !Repels(rule.taint)) {
    Remove(rule.meta.name);
    return;
  }
  const Rule* known = Find(rules_, rule.meta.name);
  if (known != nullptr && !staged_.contains(rule.meta.name) && known->spec.taint == rule.taint &&
      FieldsOf(known->spec.selector) == FieldsOf(*rule.selector)) {
    return;
  }
  staged_[rule.meta.name] = Spec{.selector = *std::move(rule.selector), .taint = std::move(rule.taint)};
}

void TaintRules::Remove(std::string_view name) {
  if (rules_.contains(name)) {
    staged_[std::string(name)].reset();
  } else {
    staged_.erase(std::string(name));
  }
}

void TaintRules::ClassChanged(std::string_view name) {
  for (const auto& [rule_name, rule] : rules_) {
    if (rule.spec.selector.device_class == name) staged_.try_emplace(rule_name, rule.spec);
  }
}

bool TaintRules::Settle(const Catalogue& catalogue, std::span<Slice* const> added, Classes& classes,
                        SelectorCache& cache) {
  for (Slice* slice : added) {
    for (const auto& [name, rule] : rules_) Apply(rule, *slice);
  }
  const bool changed = !staged_.empty();
  for (auto& [name, spec] : std::exchange(staged_, {})) {
    if (const auto before = rules_.find(name); before != rules_.end()) {
      for (const auto& [slice_name, slice] : catalogue.slices()) Lift(before->second, *slice);
      rules_.erase(before);
    }
    if (!spec) continue;
    Rule& rule = rules_[name] = {.spec = *std::move(spec)};
    if (const auto& device_class = rule.spec.selector.device_class) rule.device_class = classes.Named(*device_class);
    rule.selectors = SelectorList(rule.spec.selector.selectors, cache);
    for (const auto& [slice_name, slice] : catalogue.slices()) Apply(rule, *slice);
  }
  return changed;
}

void TaintRules::Apply(const Rule& rule, Slice& slice) {
  if (!CoversPool(rule.spec.selector, slice)) return;
  for (Device& device : slice.devices) {
    if (rule.spec.selector.device && *rule.spec.selector.device != device.name) continue;
    if (rule.device_class && !rule.device_class->Selects(device)) continue;
    if (rule.selectors.Judge(device) == Verdict::kYes) device.rule_taints.push_back(&rule.spec.taint);
  }
}

void TaintRules::Lift(const Rule& rule, Slice& slice) {
  if (!CoversPool(rule.spec.selector, slice)) return;
  for (Device& device : slice.devices) std::erase(device.rule_taints, &rule.spec.taint);
}

}  // namespace berth::devices
