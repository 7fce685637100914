#include "scheduler/spare_retries.h"

#include <fmt/format.h>

#include "base/log.h"
#include "controllers/admission/job_tracking.h"
#include "controllers/admission/requeue.h"

namespace berth::scheduler {
namespace {

// Tried again for free, a job that outruns its queue's limit would never end.
bool IsOwnFault(const core::Eviction& eviction) { return eviction.reason == "RunTimeExceeded"; }

Step ExcusePod(const api::Pod* pod, bool own_fault) {
  if (pod == nullptr || pod->finished() || pod->meta.deleted) return std::nullopt;
  if (!own_fault) return admission::IsTracked(pod->meta) ? Step(admission::Untrack(pod->meta)) : std::nullopt;
  Write blame = Annotate(pod->meta.uid, admission::kInterrupted, "false");
  blame.last = true;
  return blame;
}

Attempt Excuse(Context context, const core::Eviction* eviction, std::optional<admission::RayHead> head) {
  const bool own_fault = IsOwnFault(*eviction);
  if (head && !own_fault) {
    return admission::Requeue(&context.writes, &context.events, *std::move(head), eviction->message);
  }
  return context.editor.Edit<api::Pod>(eviction->pod,
                                       [own_fault](const api::Pod* pod) { return ExcusePod(pod, own_fault); });
}

}  // namespace

Task<> SpareRetries(Context context, const core::EvictionPlan* plan) {
  auto next = plan->evictions.begin();
  while (next != plan->evictions.end() && context.policy.eviction == core::Policy::Eviction::kOn) {
    std::vector<Attempt> wave;
    for (; next != plan->evictions.end() && wave.size() < WriteQueue::kUrgentSlots; ++next) {
      const auto* pod = context.editor.Find<api::Pod>(next->pod);
      if (pod == nullptr) continue;
      std::optional<admission::RayHead> head = admission::AsRayHead(pod->meta);
      if (head || admission::IsTracked(pod->meta)) wave.push_back(Excuse(context, &*next, std::move(head)));
    }
    const Result<> excused = co_await AllOrError(&context.loop, std::move(wave));
    if (!excused) LogWarning(fmt::format("an eviction may cost a job a retry: {}", excused.error().message));
  }
}

}  // namespace berth::scheduler
