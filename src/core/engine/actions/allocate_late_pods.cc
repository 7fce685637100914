// A gang whose pods come in stages: each takes the place that its placeholder holds.

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/engine/actions/allocate.h"
#include "core/eviction/vacancy.h"
#include "core/placement/pod_placer.h"

namespace berth::core {
namespace {

// The placeholder of each pod, or none at all if some pod has none.
Unit PlaceholdersOf(const GangInfo& gang, const Unit& pods) {
  const auto part_of = gang.pod_sets->stages->part_of;
  StringMap<Unit> by_part;
  for (Pod* placeholder : std::views::reverse(gang.nominated.front()))
    by_part[part_of(placeholder->object.meta)].push_back(placeholder);
  Unit placeholders;
  for (const Pod* pod : pods) {
    Unit& left = by_part[part_of(pod->object.meta)];
    if (left.empty()) return {};
    placeholders.push_back(left.back());
    left.pop_back();
  }
  return placeholders;
}

// Changes nothing if a pod does not fit where its placeholder is.
bool TakePlaces(Ledger& ledger, const Unit& pods, const Unit& placeholders, const Terms& terms) {
  Trial trial(ledger);
  std::vector<Node*> nodes;
  for (Pod* placeholder : placeholders) {
    nodes.push_back(placeholder->assignment->node);
    Withdraw(ledger, *placeholder);
  }
  for (size_t i = 0; i < pods.size(); ++i) {
    PodPlacer placer(ledger, *pods[i], terms);
    if (!nodes[i]->exists || !placer.feasible().nodes.Test(nodes[i]->rank) || placer.Veto()) return false;
    Result<Slot, Obstacle> slot = placer.Fit(*nodes[i]);
    if (!slot) return false;
    placer.Take(*std::move(slot));
  }
  trial.Keep();
  return true;
}

}  // namespace

void Allocator::StartArrivals(GangInfo& gang) {
  Ledger& ledger = context_.ledger;
  Unit pods;
  for (const auto& [key, batch] : gang.waiting) pods.insert(pods.end(), batch.pods.begin(), batch.pods.end());
  Unit& held = gang.nominated.front();
  if (gang.tally.total() - std::ssize(held) + std::ssize(pods) < gang.pod_sets->stages->due) return;
  const Unit placeholders = PlaceholdersOf(gang, pods);
  if (std::ranges::any_of(placeholders, [&](const Pod* each) { return IsStillTaken(ledger, *each); })) return;

  Terms terms = context_.StartTerms();
  terms.explain = false;
  if (placeholders.empty() || !TakePlaces(ledger, pods, placeholders, terms)) {
    // The pods are not as they were described. The amounts stay held, and the pods are served first.
    gang.backoff.first_call = true;
    return context_.cache.gangs().DropNomination(gang);
  }
  for (Pod* pod : pods) context_.cache.pods().Delist(*pod);
  std::erase_if(held, [](const Pod* placeholder) { return !placeholder->assignment; });
  if (held.empty()) context_.cache.gangs().DropNomination(gang);
  Commit(gang, pods);
}

}  // namespace berth::core
