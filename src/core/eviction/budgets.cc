#include "core/eviction/budgets.h"

#include <utility>

#include "model/workload/annotations.h"

namespace berth::core {
namespace {

// A number, or a percentage of `pods` rounded up.
int64_t PodsMeant(std::string_view text, int64_t pods) {
  if (!text.ends_with('%')) return workload::ReadInt(text).value_or(0);
  return ((workload::ReadInt(text.substr(0, text.size() - 1)).value_or(0) * pods) + 99) / 100;
}

}  // namespace

bool Covers(const api::DisruptionBudget& budget, const api::Pod& pod) {
  return budget.meta.ns == pod.meta.ns && budget.selector && api::Matches(*budget.selector, pod.meta.labels);
}

bool Budgets::Knows(const api::DisruptionBudget& object) const {
  const StringMap<Budget>* in_namespace = Find(budgets_, object.meta.ns);
  const Budget* known = in_namespace != nullptr ? Find(*in_namespace, object.meta.name) : nullptr;
  return known != nullptr && known->object.selector == object.selector;
}

void Budgets::Put(api::DisruptionBudget object) {
  Budget& budget = budgets_[object.meta.ns][object.meta.name];
  for (const std::string& name : object.disrupted_pods) budget.unseen.erase(name);
  budget.object = std::move(object);
}

void Budgets::Erase(const api::Meta& meta) {
  StringMap<Budget>& in_namespace = budgets_[meta.ns];
  in_namespace.erase(meta.name);
  if (in_namespace.empty()) budgets_.erase(meta.ns);
}

void Budgets::NoteEviction(const api::Pod& pod) {
  StringMap<Budget>* in_namespace = Find(budgets_, pod.meta.ns);
  if (in_namespace == nullptr) return;
  for (auto& [name, budget] : *in_namespace) {
    if (Covers(budget.object, pod)) budget.unseen.insert(pod.meta.name);
  }
}

void Budgets::ForgetEviction(const api::Pod& pod) {
  StringMap<Budget>* in_namespace = Find(budgets_, pod.meta.ns);
  if (in_namespace == nullptr) return;
  for (auto& [name, budget] : *in_namespace) budget.unseen.erase(pod.meta.name);
}

std::vector<const Budgets::Budget*> Budgets::Covering(const api::Pod& pod) const {
  std::vector<const Budget*> covering;
  if (const StringMap<Budget>* in_namespace = Find(budgets_, pod.meta.ns)) {
    for (const auto& [name, budget] : *in_namespace) {
      if (Covers(budget.object, pod)) covering.push_back(&budget);
    }
  }
  return covering;
}

int64_t Budgets::Allowance(const Budget& budget, const Ledger& ledger) {
  const api::DisruptionBudget& object = budget.object;
  if (object.disruptions_allowed) return *object.disruptions_allowed - static_cast<int64_t>(budget.unseen.size());
  int64_t all = 0;
  int64_t healthy = 0;
  for (const Node* node : ledger.nodes()) {
    for (const Pod* pod : node->pods) {
      if (pod->Has(State::kNominated) || !Covers(object, pod->object)) continue;
      ++all;
      healthy += pod->Has(State::kBound) ? 1 : 0;
    }
  }
  if (!object.max_unavailable.empty()) return PodsMeant(object.max_unavailable, all) - (all - healthy);
  return healthy - PodsMeant(object.min_available, all);
}

}  // namespace berth::core
