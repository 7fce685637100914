#include "core/eviction/holdings.h"

#include <algorithm>

#include "core/eviction/candidates.h"
#include "core/eviction/eviction_rules.h"

namespace berth::core {

Holdings::List& Holdings::ListOf(const Queue& queue, ResourceId key) {
  List& list = lists_[{queue.id, key}];
  const std::span<Pod* const> running = ledger_.RunningIn(queue);
  // It has more than it had if some have started, or were lifted at the time.
  if (list.pods && running.size() <= list.running) return list;
  list = {.pods = std::make_shared<std::vector<Candidate>>(), .running = running.size()};
  for (Pod* pod : running) {
    const int64_t accelerators = AcceleratorsHeld(*pod, ledger_.names());
    if (key.valid() ? !Holds(*pod, key) : accelerators == 0) continue;
    if (!pod->Has(Tenure::kBound) || pod->traits.pinned() || !pod->seat->node->exists) continue;
    list.pods->push_back(
        {.harm = HarmOfEvicting(*pod, now_), .pod = pod, .rank = pod->seat->node->rank, .accelerators = accelerators});
  }
  return list;
}

std::shared_ptr<const std::vector<Candidate>> Holdings::InOrder(const Queue& queue, ResourceId key) {
  List& list = ListOf(queue, key);
  if (!std::exchange(list.sorted, true)) std::ranges::sort(*list.pods, LessHarm);
  return list.pods;
}

}  // namespace berth::core
