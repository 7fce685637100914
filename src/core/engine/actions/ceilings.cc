#include "core/engine/actions/ceilings.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <ranges>
#include <string>

#include "core/engine/gang/earliest.h"
#include "core/eviction/candidates.h"
#include "model/workload/standing.h"

namespace berth::core {
namespace {

constexpr Duration kRetryAboveCeiling = std::chrono::seconds(10);

Amounts WithGpus(const Pod& pod, Amounts requests) {
  workload::AddTo(requests, pod.assignment->node->GpusIn(requests));
  return requests;
}

// The use of each queue, less that of the pods that are going to be evicted.
class Excess {
 public:
  // A ceiling that the pod's queues are above, on a key of which it has more than `before`.
  [[nodiscard]] std::optional<Limit> Of(const Pod& pod, const Amounts& before) {
    const Amounts now = WithGpus(pod, pod.shape->key.requests);
    const Amounts was = WithGpus(pod, before);
    for (const Queue* queue = pod.gang->queue; queue != nullptr; queue = queue->parent) {
      for (const auto& [key, most] : queue->capability) {
        if (workload::AmountOf(now, key) > workload::AmountOf(was, key) &&
            queue->usage.used[key] - queue->usage.nominated[key] - doomed_[queue->id][key] > most) {
          return Limit{.queue = queue, .key = key, .room = most};
        }
      }
    }
    return std::nullopt;
  }

  void Doom(const Pod& pod) {
    for (const Queue* queue = pod.gang->queue; queue != nullptr; queue = queue->parent)
      doomed_[queue->id].Add(WithGpus(pod, pod.shape->key.requests));
  }

 private:
  std::map<QueueId, Totals> doomed_;
};

std::string AboveCeiling(const Limit& limit, const ResourceNames& names) {
  return fmt::format("the pod took queue \"{}\" above its capability of {} {}, by naming its node or by a resize",
                     limit.queue->name, limit.room.ToString(), names.Name(limit.key));
}

bool MayGo(const Pod* pod) {
  return pod != nullptr && pod->gang != nullptr && pod->Has(State::kBound) && !pod->traits.essential &&
         pod->assignment->node->in_pool;
}

}  // namespace

void Ceilings::WarnGrown(const std::vector<std::pair<api::Ref, Amounts>>& grown) {
  if (grown.empty() || !context_.policy.max_reclaim_delay) return;
  Warnings& warnings = evictor_.warnings();
  Excess excess;
  for (const api::Ref& ref : warnings.unclaimed()) {
    if (const Pod* pod = context_.cache.pods().Find(ref); MayGo(pod)) excess.Doom(*pod);
  }
  for (const auto& [ref, before] : std::views::reverse(grown)) {
    Pod* pod = context_.cache.pods().Find(ref);
    const std::optional<Limit> limit =
        MayGo(pod) && !pod->warning && !pod->gang->queue->suspect ? excess.Of(*pod, before) : std::nullopt;
    if (!limit) continue;
    warnings.Warn(*pod, AboveCeiling(*limit, context_.ledger.names()));
    warnings.unclaimed().insert(ref);
    excess.Doom(*pod);
  }
}

// A pod would else keep what it took by being deleted with a long grace period. One that berth started took nothing.
void Ceilings::HurryLeavers() {
  for (const auto& [name, pod] : context_.cache.standings().slow_leavers()) {
    if (!pod->warning && pod->object.meta.annotations.contains(workload::kStartedUnder)) continue;
    for (const Queue* queue = pod->gang->queue; queue != nullptr && !queue->suspect; queue = queue->parent) {
      for (const auto& [key, most] : queue->capability) {
        if (!Holds(*pod, key) || queue->usage.used[key] - queue->usage.nominated[key] + queue->lingering[key] <= most)
          continue;
        const Limit limit{.queue = queue, .key = key, .room = most};
        evictor_.Hurry(*pod, nullptr, "OverCapability", AboveCeiling(limit, context_.ledger.names()));
      }
    }
  }
}

void Ceilings::Enforce() {
  Warnings& warnings = evictor_.warnings();
  next_due_.reset();
  HurryLeavers();
  Excess excess;
  std::erase_if(warnings.unclaimed(), [&](const api::Ref& ref) {
    Pod* pod = context_.cache.pods().Find(ref);
    if (pod == nullptr || !pod->warning || pod->warning->for_gang || pod->warning->for_booking ||
        pod->object.meta.deleted || pod->object.finished())
      return true;
    // Its eviction may yet fail.
    if (pod->evicted) return false;
    const std::optional<Limit> limit =
        MayGo(pod) && context_.policy.max_reclaim_delay ? excess.Of(*pod, {}) : std::nullopt;
    if (!limit) {
      warnings.Withdraw(*pod);
      return true;
    }
    warnings.WarnUnlessDue(*pod, AboveCeiling(*limit, context_.ledger.names()));
    const Instant due = std::max(pod->warning->due, pod->rest_until);
    const Eviction how{.reason = "OverCapability",
                       .message = AboveCeiling(*limit, context_.ledger.names()),
                       .grace = context_.policy.max_reclaim_delay,
                       .forced = true};
    if (due <= context_.now && evictor_.Expel(GangInfo::Of(*pod->gang), {pod}, how)) return false;
    excess.Doom(*pod);
    next_due_ = Earliest(next_due_, due > context_.now ? due : context_.now + kRetryAboveCeiling);
    return false;
  });
}

}  // namespace berth::core
