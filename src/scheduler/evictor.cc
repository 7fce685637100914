#include "scheduler/evictor.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "model/workload/privacy.h"
#include "model/workload/standing.h"
#include "scheduler/meters.h"
#include "scheduler/pod_steps.h"
#include "scheduler/spare_retries.h"

namespace berth::scheduler {

void Evictor::Add(core::EvictionPlan plan) {
  if (!plan.report_only) {
    MeterEvictionPlan(plan);
    return running_.Start(Run(std::move(plan)));
  }
  for (const core::Eviction& eviction : plan.evictions) Tell(eviction, true);
}

void Evictor::Add(core::Annotation mark) { running_.Start(Keep(std::move(mark))); }

Task<> Evictor::Run(core::EvictionPlan plan) {
  Result<> marked;
  if (plan.annotation) marked = co_await Store(*plan.annotation, Lane::kUrgent);
  if (!marked) {
    LogWarning(fmt::format("evicting nothing for {}, whose claim to the room cannot be stored: {}",
                           plan.annotation->on.ref.key(), marked.error().message));
    // As a refusal, so that the engine does not make the same plan at once.
    for (const core::Eviction& eviction : plan.evictions) on_failed_(eviction.pod, true);
    co_return;
  }

  co_await SpareRetries(context_, &plan);

  // Waves start at one pod and grow, so that an early refusal costs little and a large plan is still quick.
  size_t sent = 0;
  Result<> going;
  while (sent < plan.evictions.size() && going && context_.policy.eviction == core::Policy::Eviction::kOn) {
    const size_t end = std::min(plan.evictions.size(), sent + std::min(1 + (sent / 4), WriteQueue::kUrgentSlots));
    std::vector<Attempt> wave;
    for (; sent < end; ++sent) wave.push_back(Evict(&plan.evictions[sent]));
    going = co_await AllOrError(&context_.loop, std::move(wave));
  }
  for (; sent < plan.evictions.size(); ++sent) on_failed_(plan.evictions[sent].pod, false);
}

Attempt Evictor::Evict(const core::Eviction* eviction) {
  bool asked = false;
  const auto evict = [&asked, eviction](const api::Pod* pod) {
    Step step = EvictPod(pod, *eviction);
    asked = asked || (step && step->has_value());
    return step;
  };
  Result<> evicted;
  if (eviction->forced) {
    const auto mark = [eviction, now = context_.loop.Now()](const api::Pod* pod) {
      return MarkDisrupted(pod, *eviction, now);
    };
    evicted = co_await context_.editor.Edit<api::Pod>(eviction->pod, mark);
  }
  if (evicted) evicted = co_await context_.editor.Edit<api::Pod>(eviction->pod, evict);
  if (!evicted) {
    LogWarning(fmt::format("could not evict pod {}: {}", eviction->pod.key(), evicted.error().message));
    MeterEvictionRefused();
    on_failed_(eviction->pod, true);
  } else if (asked) {
    MeterEvicted(eviction->reason);
    Tell(*eviction, false);
  }
  co_return evicted;
}

void Evictor::Tell(const core::Eviction& eviction, bool report_only) {
  if (on_evicted_) on_evicted_(eviction, report_only);
  const std::string why = fmt::format("{}: {}", eviction.reason, eviction.message);
  LogInfo(fmt::format("{} pod {}: {}", report_only ? "would evict" : "evicted", eviction.pod.key(), why));
  const std::string told = workload::ForNamespace(why, eviction.pod.ns);
  context_.events.Add({.about = eviction.pod,
                       .warning = true,
                       .reason = report_only ? "WouldEvict" : "Evict",
                       .message = report_only ? told + " (not evicted, as eviction is reportOnly)" : told});
}

Task<> Evictor::Keep(core::Annotation mark) {
  const Result<> stored = co_await Store(mark, Lane::kBackground);
  if (!stored && !mark.value.empty()) {
    LogWarning(fmt::format("could not set {} on {}: {}", mark.key, mark.on.ref.key(), stored.error().message));
  }
}

Attempt Evictor::Store(const core::Annotation& mark, Lane lane) {
  const kube::Resource resource = context_.sources.ResourceOf(KindOf(mark.on));
  kube::Request request = Annotate(mark.on.ref.uid, mark.key, mark.value).To(resource, mark.on.ref);
  return turns_.Take(mark.on.ref.uid + mark.key, Send(lane, std::move(request), mark.key == workload::kEvictAt));
}

// Nothing else would write a warning again, or remove one that a restart would take to be over.
Attempt Evictor::Send(Lane lane, kube::Request request, bool insist) {
  constexpr Duration kLongestPause = std::chrono::minutes(5);
  for (Duration pause = std::chrono::seconds(1);; pause *= 2) {
    const kube::Reply reply = co_await context_.writes.Deliver(lane, request);
    if (reply.ok()) co_return Result<>();
    if (!insist || !(reply.transient() || reply.code == 403) || pause > kLongestPause) co_return Fail(reply.Describe());
    co_await live::Sleep(&context_.loop, pause);
  }
}

}  // namespace berth::scheduler
