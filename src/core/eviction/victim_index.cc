#include "core/eviction/victim_index.h"

#include <algorithm>
#include <utility>

#include "core/eviction/candidates.h"
#include "core/eviction/eviction_rules.h"

namespace berth::core {

VictimIndex::List& VictimIndex::ListOf(const Queue& queue, ResourceId key, Duration span) {
  List& list = lists_[{queue.id, key, span}];
  const std::span<Pod* const> running = ledger_.RunningIn(queue);
  // It has more than it had if some have started, or were removed at the time.
  if (list.pods && running.size() <= list.running) return list;
  list = {.pods = std::make_shared<std::vector<Candidate>>(), .running = running.size()};
  ledger_.Spend(2 * std::ssize(running));
  for (Pod* pod : running) {
    const int64_t accelerators = AcceleratorsHeld(*pod, ledger_.names());
    if (key.valid() ? !Holds(*pod, key) : accelerators == 0) continue;
    if (!pod->Has(State::kBound) || pod->traits.essential || pod->assignment->node->silent) continue;
    if (const Instant due = pod->started + span; span > Duration() && due > now_) {
      list.next_due = std::min(due, list.next_due.value_or(due));
      continue;
    }
    Cost cost = CostOfEvicting(ledger_, *pod, now_);
    if (pod->traits.pinned()) cost.protection = Protection::kWarningOver;
    list.pods->push_back({.cost = cost, .pod = pod, .rank = pod->assignment->node->rank, .accelerators = accelerators});
  }
  return list;
}

const VictimIndex::List& VictimIndex::InOrder(const Queue& queue, ResourceId key, Duration span) {
  List& list = ListOf(queue, key, span);
  if (!std::exchange(list.sorted, true)) std::ranges::sort(*list.pods, Cheaper);
  return list;
}

}  // namespace berth::core
