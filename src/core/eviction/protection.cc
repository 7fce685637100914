#include "core/eviction/protection.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "core/eviction/candidates.h"

namespace berth::core {
namespace {

Instant CooldownEnd(const Pod& pod) {
  return pod.traits.cooldown > Duration() ? pod.started + pod.traits.cooldown : Instant();
}

}  // namespace

bool Protections::IsProtected(const Pod& pod) const {
  return pod.traits.pinned() || CooldownEnd(pod) > now_ || pod.refused_evictions >= kRefusalsThatProtect ||
         !budgets_.Covering(pod.object).empty();
}

bool Protections::IsOverridden(const Pod& pod) const {
  return overrides() && pod.gang->queue != claimant_->queue && !pod.adopted && IsProtected(pod);
}

Protection Protections::LevelOf(const Pod& pod) const {
  if (!IsOverridden(pod)) return pod.slow_to_stop ? Protection::kSlowToStop : Protection::kNone;
  if (!pod.warning) return Protection::kUnwarned;
  return pod.warning->due <= now_ ? Protection::kWarningOver : Protection::kWarned;
}

std::optional<Protection> Protections::Of(const Pod& pod) const {
  if (!pod.Has(State::kBound) || pod.traits.essential) return std::nullopt;
  if (const Node& node = *pod.assignment->node; !node.in_pool || node.silent) return std::nullopt;
  const Protection level = LevelOf(pod);
  Instant from = pod.rest_until;
  if (level > Protection::kSlowToStop) {
    if (pod.warning && pod.warning->for_gang && *pod.warning->for_gang != claimant_->key) return std::nullopt;
    // Only a refusal of the forced eviction itself is a reason to wait.
    if (!pod.warning || pod.eviction_refused_at < pod.warning->due) return level;
  } else {
    met_ = met_ || pod.traits.pinned() || CooldownEnd(pod) > now_ || pod.refused_evictions >= kRefusalsThatProtect;
    if (pod.traits.pinned()) return std::nullopt;
    from = std::max(from, CooldownEnd(pod));
  }
  if (from <= now_) return level;
  RetryAt(from);
  return std::nullopt;
}

Spending& Protections::SpendingOf(const Budgets::Budget& budget) {
  if (Spending* known = Find(budgets_spent_, &budget)) return *known;
  return budgets_spent_.try_emplace(&budget, Quantity::Units(Budgets::Allowance(budget, ledger_))).first->second;
}

// The rest of the gang's minimum, and of the subgroups that have a protected pod.
void Protections::NoteSheltered(const Gang& gang) {
  int32_t wanted = gang.spec.min_member;
  std::set<std::string_view> subgroups;
  std::vector<const Pod*> others;
  for (const Pod* pod : gang.members) {
    if (!pod->Has(State::kBound) && !pod->Has(State::kAssumed)) continue;
    if (!IsProtected(*pod)) {
      others.push_back(pod);
      continue;
    }
    --wanted;
    if (pod->position.policy >= 0) subgroups.insert(pod->position.subgroup);
  }
  const auto apart = [&](const Pod* pod) { return !subgroups.contains(pod->position.subgroup); };
  std::ranges::stable_sort(others, {}, apart);
  for (const Pod* pod : others) {
    if (wanted-- > 0 || !apart(pod)) sheltered_.insert(pod);
  }
}

Spending& Protections::SurplusOf(const Queue& queue, ResourceId key) {
  if (Spending* known = Find(surpluses_, std::pair(queue.id, key))) return *known;
  std::set<const Gang*> noted;
  for (const Pod* pod : ledger_.RunningIn(queue)) {
    if (pod->gang->live > 1 && IsProtected(*pod) && noted.insert(pod->gang).second) NoteSheltered(*pod->gang);
  }
  Quantity use;
  for (const Pod* pod : ledger_.RunningIn(queue)) {
    if (pod->shape->key.pinned || IsProtected(*pod) || sheltered_.contains(pod)) use += AmountHeld(*pod, key);
  }
  return surpluses_.try_emplace({queue.id, key}, use - queue.deserved[key]).first->second;
}

bool Protections::Allow(const Unit& pods, const Keys& borrowed) {
  std::map<Spending*, int64_t> more;
  bool overridden = false;
  for (const Pod* pod : pods) {
    if (IsOverridden(*pod)) {
      overridden = true;
      continue;
    }
    const std::vector<const Budgets::Budget*> covering = budgets_.Covering(pod->object);
    // The Eviction API refuses a pod that two budgets cover.
    if (covering.size() > 1) {
      met_ = true;
      return false;
    }
    if (!covering.empty()) ++more[&SpendingOf(*covering.front())];
  }
  const auto within = [&](const auto& entry) { return entry.first->Allows(Quantity::Units(entry.second), vacancy_); };
  if (!std::ranges::all_of(more, within)) {
    met_ = true;
    return false;
  }
  return !overridden || std::ranges::any_of(borrowed, [&](ResourceId key) {
    return std::ranges::count(entitled_, key) > 0 &&
           SurplusOf(*pods.front()->gang->queue, key).Allows(Quantity::Nanos(1), vacancy_);
  });
}

void Protections::Spend(const Unit& pods) {
  for (const Pod* pod : pods) {
    if (IsOverridden(*pod) || sheltered_.contains(pod)) {
      for (const ResourceId key : entitled_) SurplusOf(*pod->gang->queue, key).Add(*pod, AmountHeld(*pod, key));
      continue;
    }
    for (const Budgets::Budget* budget : budgets_.Covering(pod->object))
      SpendingOf(*budget).Add(*pod, Quantity::Units(1));
  }
}

}  // namespace berth::core
