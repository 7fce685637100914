#include "core/quota/contest.h"

#include <utility>

namespace berth::core {

void Contest::Set(QueueId queue, bool contends) {
  if (contends ? contenders_.insert(queue).second : contenders_.erase(queue) > 0) misfiled_.insert(queue);
}

void Contest::Refile(Queue& queue) {
  for (Queue* each = &queue; each->parent != nullptr; each = each->parent) {
    Branch& branch = branches_[each->id.index()];
    std::optional<Place> place;
    if (!branch.children.empty() || contenders_.contains(each->id)) {
      place = {.minus_priority = -int64_t{each->spec().priority},
               .standing = tree_.StandingOf(*each),
               .name = each->name,
               .queue = each->id};
    }
    if (place == branch.place) return;
    std::set<Place>& siblings = branches_[each->parent->id.index()].children;
    if (branch.place) siblings.erase(*branch.place);
    if (place) siblings.insert(*place);
    branch.place = place;
  }
}

std::optional<QueueId> Contest::First() {
  if (contenders_.empty()) return std::nullopt;
  // That spares working out the shares.
  if (contenders_.size() == 1) return *contenders_.begin();
  tree_.SettleShares();
  if (std::exchange(shape_serial_, tree_.shape_serial()) != tree_.shape_serial()) {
    branches_.clear();
    misfiled_ = contenders_;
  }
  branches_.resize(tree_.queues().size());
  for (Queue* queue : tree_.TakeRestood()) {
    if (branches_[queue->id.index()].place) Refile(*queue);
  }
  for (const QueueId queue : std::exchange(misfiled_, {})) Refile(tree_.At(queue));
  QueueId first = tree_.root().id;
  while (!contenders_.contains(first)) first = branches_[first.index()].children.begin()->queue;
  return first;
}

}  // namespace berth::core
