#include "core/placement/regroup.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "core/placement/pod_placer.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

constexpr size_t kMostNodesRegrouped = 32;

// Members that all ask for the same fixed devices gain nothing by swapping them.
bool CouldGain(const Pod& pod, const Refusal& refusal) {
  const std::vector<devices::DemandPtr>& demands = pod.shape->key.feasible->key.demands;
  if (demands.empty() || pod.gang->live == 0 || pod.gang->whole()) return false;
  if (refusal.kind == Refusal::Kind::kQuota) return true;
  const auto unlike = [&](const auto& entry) {
    return (*entry.second.pods.begin())->shape->key.feasible->key.demands != demands;
  };
  return refusal.kind == Refusal::Kind::kNoRoom &&
         (std::ranges::any_of(demands, [](const devices::DemandPtr& demand) { return HasAlternatives(*demand); }) ||
          std::ranges::any_of(pod.gang->waiting, unlike));
}

// By node rank, the claims that were granted for the gang's members just now, and that they do not share.
std::map<size_t, std::vector<Claim*>> TentativeClaims(const Pod& pod) {
  std::map<size_t, std::vector<Claim*>> claims;
  for (const Pod* member : pod.gang->members) {
    if (!member->assignment || !member->pending() ||
        !pod.shape->key.feasible->nodes.Test(member->assignment->node->rank))
      continue;
    for (Claim* claim : member->claims) {
      if (claim->allocation && claim->allocation->unwritten && claim->named_by.size() == 1 &&
          claim != member->extended) {
        claims[member->assignment->node->rank].push_back(claim);
      }
    }
  }
  return claims;
}

}  // namespace

bool AssumeByRegrouping(Ledger& ledger, Pod& pod, const Terms& terms, const Refusal& refusal) {
  if (!CouldGain(pod, refusal)) return false;
  const std::map<size_t, std::vector<Claim*>> by_rank = TentativeClaims(pod);
  std::vector<std::pair<size_t, std::vector<Claim*>>> nodes(by_rank.begin(), by_rank.end());
  std::ranges::stable_sort(nodes, {}, [](const auto& entry) { return entry.second.size(); });
  nodes.resize(std::min(nodes.size(), kMostNodesRegrouped));
  for (const auto& [rank, claims] : nodes) {
    Trial trial(ledger);
    for (Claim* claim : claims) ledger.DeallocateClaim(*claim);
    PodPlacer placer(ledger, pod, terms);
    placer.AlsoAllocate(claims);
    if (placer.Veto()) return false;
    Result<Slot, Obstacle> slot = placer.Fit(*ledger.nodes()[rank]);
    if (!slot && slot.error().kind == Obstacle::Kind::kBudget) return false;
    if (!slot) continue;
    placer.Take(*std::move(slot));
    trial.Keep();
    return true;
  }
  return false;
}

}  // namespace berth::core
