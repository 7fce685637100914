#include "core/eviction/victim_index.h"

#include <algorithm>

#include "core/eviction/candidates.h"
#include "core/eviction/eviction_rules.h"

namespace berth::core {

VictimIndex::List& VictimIndex::ListOf(const Queue& queue, ResourceId key) {
  List& list = lists_[{queue.id, key}];
  const std::span<Pod* const> running = ledger_.RunningIn(queue);
  // It has more than it had if some have started, or were removed at the time.
  if (list.pods && running.size() <= list.running) return list;
  list = {.pods = std::make_shared<std::vector<Candidate>>(), .running = running.size()};
  ledger_.Spend(2 * std::ssize(running));
  for (Pod* pod : running) {
    const int64_t accelerators = AcceleratorsHeld(*pod, ledger_.names());
    if (key.valid() ? !Holds(*pod, key) : accelerators == 0) continue;
    if (!pod->Has(State::kBound) || pod->traits.essential || pod->assignment->node->silent) continue;
    Cost cost = CostOfEvicting(ledger_, *pod, now_);
    if (pod->traits.pinned()) cost.protection = Protection::kWarningOver;
    list.pods->push_back({.cost = cost, .pod = pod, .rank = pod->assignment->node->rank, .accelerators = accelerators});
  }
  return list;
}

std::shared_ptr<const std::vector<Candidate>> VictimIndex::InOrder(const Queue& queue, ResourceId key) {
  List& list = ListOf(queue, key);
  if (!std::exchange(list.sorted, true)) std::ranges::sort(*list.pods, Cheaper);
  return list.pods;
}

}  // namespace berth::core
