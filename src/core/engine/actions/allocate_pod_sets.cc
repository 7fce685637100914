// The turn of a gang whose pods are described and do not exist yet.

#include <algorithm>
#include <utility>

#include "core/engine/actions/admit.h"
#include "core/engine/actions/allocate.h"
#include "core/engine/cache/dry_run.h"
#include "core/engine/gang/readiness.h"

namespace berth::core {

void Allocator::AdmitPodSets(EquivalenceClass& equals) {
  GangInfo& gang = equals.head();
  std::optional<EquivalenceClass::Sleep> sleep =
      RefusalByAmounts(context_, equals,
                       gang.persisted.room_freed_for > 0 || evictor_.MightEvict(gang) ||
                           !context_.cache.standings().slow_leavers().empty());

  if (!sleep && gang.pod_sets->by_amounts) return AdmitWithoutPods(equals);
  if (!sleep) {
    Attempt attempt = TryDryRun(equals);
    if (!attempt.placed && !attempt.sleep) return;
    sleep = std::move(attempt.sleep);
  }
  // The sets do not make up the tasks or subgroups that the minimum calls for, though the real pods may.
  if (sleep && sleep->verdict.kind == Refusal::Kind::kIncomplete) return AdmitWithoutPods(equals);
  if (!sleep) {
    context_.ledger.SetAdmitted(gang, true);
  } else if (sleep->verdict.personal && equals.key->alone == nullptr) {
    // Others of its shape may fare better, so it is tried again as one of a kind.
    gang.pod_sets->singular = true;
  } else {
    return Refuse(equals, *std::move(sleep));
  }
  context_.cache.gangs().Touch(gang);
}

Allocator::Attempt Allocator::TryDryRun(EquivalenceClass& equals) {
  GangInfo& gang = equals.head();
  // Its placeholders must not pass for its pods when that is worked out.
  context_.ReachOf(equals);
  const DryRun dry_run(context_.cache, gang);
  const auto blocked = std::ranges::find_if(gang.members, [](const Pod* pod) { return pod->blocker != nullptr; });
  if (std::optional<Refusal> flaw = blocked != gang.members.end() ? *(*blocked)->blocker : Incompleteness(gang)) {
    return {.sleep = {{.verdict = *std::move(flaw), .hopeless = true}}};
  }
  // Keeping the shapes also keeps what is known of the nodes that suit them.
  equals.placeholder_shapes.clear();
  for (const auto& [key, batch] : gang.waiting) {
    const std::shared_ptr<const Shape>& shape = (*batch.pods.begin())->shape;
    if (equals.placeholder_shapes.empty() || equals.placeholder_shapes.back() != shape) {
      equals.placeholder_shapes.push_back(shape);
    }
  }
  return TryToStart(equals);
}

}  // namespace berth::core
