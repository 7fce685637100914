#include "core/engine/actions/notices.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/engine/gang/earliest.h"

namespace berth::core {

bool Notices::IsSaving(const Pod& pod) const {
  return pod.traits.notice > Duration() && pod.warning && pod.warning->due > context_.now;
}

void Notices::Issue(EvictionPlan plan, const Unit& pods) {
  std::set<const Gang*> saving;
  for (size_t i = 0; i < pods.size(); ++i) {
    Pod& pod = *pods[i];
    const Duration notice = std::min(pod.traits.notice, context_.policy.max_reclaim_delay.value_or(pod.traits.notice));
    if (notice == Duration() || plan.evictions[i].only_if_unstarted) continue;
    warnings_.WarnUnlessDue(pod, plan.evictions[i].message, notice);
    if (IsSaving(pod)) saving.insert(pod.gang);
  }
  if (!saving.empty()) {
    std::vector<Eviction> all = std::exchange(plan.evictions, {});
    for (size_t i = 0; i < pods.size(); ++i) {
      // A pod cannot save its work once its peers have gone.
      pods[i]->evicted->deferred = saving.contains(pods[i]->gang);
      (pods[i]->evicted->deferred ? pending_[pods[i]->gang->key].evictions : plan.evictions)
          .push_back(std::move(all[i]));
    }
  }
  if (!plan.evictions.empty()) {
    context_.effects.evictions.push_back(std::move(plan));
  } else if (plan.annotation) {
    context_.effects.annotations.push_back(*std::move(plan.annotation));
  }
}

bool Notices::IsNeeded(const Pod& pod) const {
  if (!pod.evicted->for_gang) return true;
  const GangInfo* claimant = context_.cache.gangs().Find(*pod.evicted->for_gang);
  return claimant != nullptr && !claimant->nominated.empty();
}

void Notices::Cancel(Pod& pod) {
  pod.evicted.reset();
  context_.budgets.ForgetEviction(pod.object);
  context_.ledger.ChangeState(pod, State::kBound);
  warnings_.Withdraw(pod);
  context_.cache.gangs().Touch(GangInfo::Of(*pod.gang));
  context_.cache.changes().victims = context_.cache.changes().any = true;
}

void Notices::Review(bool halted) {
  next_due_.reset();
  PodCache& pods = context_.cache.pods();
  for (auto& [key, pending] : pending_) {
    std::erase_if(pending.evictions, [&](const Eviction& each) {
      Pod* pod = pods.Find(each.pod);
      if (pod == nullptr || !pod->under_notice()) return true;
      if (pod->gang == nullptr || !pod->assignment || pod->object.meta.deleted) {
        pod->evicted->deferred = false;
        return true;
      }
      if (!halted && (pending.begun || IsNeeded(*pod))) return false;
      Cancel(*pod);
      return true;
    });
    const bool any_saving =
        std::ranges::any_of(pending.evictions, [&](const Eviction& each) { return IsSaving(*pods.Find(each.pod)); });
    EvictionPlan plan;
    std::erase_if(pending.evictions, [&](const Eviction& each) {
      Pod& pod = *pods.Find(each.pod);
      if (IsSaving(pod)) next_due_ = Earliest(next_due_, pod.warning->due);
      // Its going would end the members that depend on it.
      if (pod.traits.notice > Duration() && pod.gang->spec.min_member == 1 ? IsSaving(pod) : any_saving) return false;
      pod.evicted->deferred = false;
      // If the eviction fails, the warning is taken back.
      if (pod.warning) warnings_.unclaimed().insert(each.pod);
      context_.cache.gangs().Touch(GangInfo::Of(*pod.gang));
      plan.evictions.push_back(each);
      return true;
    });
    if (plan.evictions.empty()) continue;
    pending.begun = true;
    context_.effects.evictions.push_back(std::move(plan));
  }
  std::erase_if(pending_, [](const auto& entry) { return entry.second.evictions.empty(); });
}

}  // namespace berth::core
