// The turn of a gang whose pods are described and do not exist yet.

#include <algorithm>
#include <utility>

#include "core/engine/admission.h"
#include "core/engine/rehearsal.h"
#include "core/engine/standing.h"
#include "core/engine/starter.h"

namespace berth::core {

void Starter::AdmitOutlined(Cohort& cohort) {
  Entrant& gang = cohort.head();
  std::optional<Cohort::Sleep> sleep =
      RefusalByAmounts(context_, cohort, gang.memory.room_freed_for > 0 || evictor_.MightEvict(gang));
  if (std::optional<Refusal> behind = sleep ? std::nullopt : BehindAStarvedGang(context_, gang)) {
    sleep = {.verdict = *std::move(behind)};
  }
  if (!sleep && gang.outline->by_amounts) return AdmitWithoutPods(cohort);
  if (!sleep) sleep = Rehearse(cohort);
  // The sets do not make up the tasks or subgroups that the minimum calls for, though the real pods may.
  if (sleep && sleep->verdict.kind == Refusal::Kind::kIncomplete) return AdmitWithoutPods(cohort);
  if (!sleep) {
    context_.ledger.SetAdmitted(gang, true);
  } else if (sleep->verdict.personal && cohort.key->alone == nullptr) {
    // Others of its shape may fare better, so it is tried again as one of a kind.
    gang.outline->singular = true;
  } else {
    return Refuse(cohort, *std::move(sleep));
  }
  context_.roster.Touch(gang);
}

std::optional<Cohort::Sleep> Starter::Rehearse(Cohort& cohort) {
  Entrant& gang = cohort.head();
  const Rehearsal rehearsal(context_.roster, gang);
  const auto blocked = std::ranges::find_if(gang.members, [](const Pod* pod) { return pod->blocker != nullptr; });
  if (std::optional<Refusal> flaw = blocked != gang.members.end() ? *(*blocked)->blocker : Incompleteness(gang)) {
    return Cohort::Sleep{.verdict = *std::move(flaw), .hopeless = true};
  }
  // Keeping the shapes also keeps what is known of the nodes that suit them.
  cohort.stand_in_shapes.clear();
  for (const auto& [key, batch] : gang.waiting) {
    const std::shared_ptr<const Shape>& shape = (*batch.pods.begin())->shape;
    if (cohort.stand_in_shapes.empty() || cohort.stand_in_shapes.back() != shape) {
      cohort.stand_in_shapes.push_back(shape);
    }
  }
  return TryToStart(cohort);
}

}  // namespace berth::core
