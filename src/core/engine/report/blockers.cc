#include "core/engine/report/blockers.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "core/eviction/candidates.h"
#include "core/eviction/protection.h"
#include "model/workload/annotations.h"

namespace berth::core {
namespace {

using Blocker = Diagnosis::Blocker;

// Whether its queue and those above it, up to where they meet the claimant's, use more than they deserve.
bool IsBorrowed(const Pod& pod, const Queue& claimant, ResourceId lacked, const ResourceNames& names) {
  const Queue& own = *pod.gang->queue;
  const Queue& ancestor = CommonAncestor(own, claimant);
  // A queue may state its share of the same GPUs under another key.
  std::vector<ResourceId> keys;
  for (const auto& [key, value] : own.stated) {
    if (IsOfAccelerators(names, lacked) && IsOfAccelerators(names, key) && Holds(pod, key)) keys.push_back(key);
  }
  if (keys.empty()) keys.push_back(lacked);
  return &own != &ancestor && std::ranges::any_of(keys, [&](ResourceId key) {
    for (const Queue* each = &own; each != &ancestor; each = each->parent) {
      if (each->usage.used[key] <= each->deserved[key]) return false;
    }
    return true;
  });
}

// No cause if nothing protects it.
Blocker ProtectionOf(Context& context, const Pod& pod, const Queue& claimant) {
  const auto because = [&](std::string cause, std::optional<Instant> until = std::nullopt) {
    return Blocker{
        .pod = pod.object.meta.key(), .queue = pod.gang->queue->name, .cause = std::move(cause), .until = until};
  };
  const Queue& ancestor = CommonAncestor(*pod.gang->queue, claimant);
  for (const Queue* each = pod.gang->queue; each != &ancestor; each = each->parent) {
    if (!each->spec().reclaimable) return because("is in a queue with reclaimable: false");
    if (each->suspect) return because("is in an invalid queue");
  }
  if (!context.cache.catalog().IsOurs(pod.object)) return because("belongs to another scheduler");
  if (pod.traits.essential) return because("is a system pod, and is never evicted");
  if (pod.warning) return because("has been warned, and may run", pod.warning->due);
  const char* adopted = pod.adopted ? ", which holds in full since the pod ran before berth took over" : "";
  if (pod.traits.critical) return because(fmt::format("has a system priority class{}", adopted));
  if (!pod.traits.preemptable) return because(fmt::format("is marked as not preemptable{}", adopted));
  for (const Budgets::Budget* budget : context.budgets.Covering(pod.object)) {
    if (Budgets::Allowance(*budget, context.ledger) <= 0)
      return because(fmt::format("is under a PodDisruptionBudget that allows no eviction{}", adopted));
  }
  if (const Instant end = pod.started + pod.traits.cooldown; pod.traits.cooldown > Duration() && end > context.now)
    return because("is in its cool-down", end);
  if (pod.refused_evictions > 0) return because("could not be evicted, as the API server refused");
  return {};
}

// What keeps the gang from evicting anyone. Empty if nothing does.
std::string BarToEviction(Context& context, const GangInfo& gang) {
  const std::string_view mode = workload::Setting(context.ledger.queues().root().object.meta, workload::kEvictionMode);
  if (context.policy.eviction != Policy::Eviction::kOn || (!mode.empty() && mode != "enabled"))
    return "an administrator has switched eviction off";
  if (!gang.MayEvict()) return "this job evicts nobody: its preemptionPolicy is Never, or its last binding failed";
  return gang.queue->suspect ? fmt::format("queue \"{}\" is invalid, and evicts nobody", gang.queue->name) : "";
}

std::string BarToReclaim(Context& context, const GangInfo& gang) {
  if (context.policy.reclaim == Policy::Reclaim::kOff) return "reclaim is off, so borrowers keep what they have";
  if (!context.ledger.queues().WouldBorrow(*gang.queue, gang.filing.equals->ask.amounts)) return {};
  return fmt::format("with this job, queue \"{}\" would use more than it deserves, so the job has no right to reclaim",
                     gang.queue->name);
}

}  // namespace

void ExplainEviction(Context& context, const GangInfo& gang, const std::vector<const Pod*>& holders, ResourceId key,
                     Diagnosis& diagnosis) {
  context.ledger.queues().SettleShares();
  const Queue& queue = *gang.queue;
  std::vector<const Pod*> borrowers;
  std::vector<const Pod*> candidates;
  bool other_queues = false;
  for (const Pod* pod : holders) {
    if (pod->gang == nullptr || !pod->Has(State::kBound)) continue;
    other_queues = other_queues || pod->gang->queue != &queue;
    if (IsBorrowed(*pod, queue, key, context.ledger.names())) borrowers.push_back(pod);
    if (pod->gang->queue == &queue && context.policy.preemption && pod->gang->priority < gang.priority)
      candidates.push_back(pod);
  }
  if (borrowers.empty() && candidates.empty()) {
    if (other_queues) diagnosis.eviction = "the other queues are within what they deserve, so nothing can be reclaimed";
    return;
  }
  diagnosis.eviction = BarToEviction(context, gang);
  if (!diagnosis.eviction.empty()) return;
  if (!borrowers.empty()) diagnosis.eviction = BarToReclaim(context, gang);
  const bool reclaims = !borrowers.empty() && diagnosis.eviction.empty();
  if (reclaims) candidates.insert(candidates.end(), borrowers.begin(), borrowers.end());
  for (const Pod* pod : candidates) {
    if (Blocker found = ProtectionOf(context, *pod, queue); !found.cause.empty())
      diagnosis.protected_pods.push_back(std::move(found));
  }
  std::ranges::sort(diagnosis.protected_pods, {}, [](const Blocker& each) {
    return std::tuple(each.until.value_or(Instant::max()), std::string_view(each.pod));
  });
  if (!diagnosis.eviction.empty()) return;
  if (diagnosis.protected_pods.empty()) {
    // A plan that is put off, or is another job's to make, says so in the message.
    const std::string& message = diagnosis.wait.message;
    if (!message.contains("evicting") && !message.contains("reserved"))
      diagnosis.eviction = "evicting all that this job may evict would not free enough on the nodes that it can use";
  } else if (reclaims && !context.policy.max_reclaim_delay) {
    diagnosis.eviction = "maxReclaimDelay is never, so a borrower's protection holds in full";
  } else if (reclaims && queue.stated.empty() && queue.spec().guarantee.empty()) {
    diagnosis.eviction =
        fmt::format("queue \"{}\" states no deserved amount, so a borrower's protection holds in full", queue.name);
  }
}

}  // namespace berth::core
