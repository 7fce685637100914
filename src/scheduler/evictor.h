#pragma once

#include <functional>

#include "core/engine/effects.h"
#include "scheduler/context.h"
#include "scheduler/live_names.h"

namespace berth::scheduler {

// Carries out EvictionPlans, and stores the Marks through which holds and deadlines outlive the process.
class Evictor {
 public:
  // Called for each eviction that did not happen. One that was not `refused` was never sent.
  using OnFailed = std::function<void(const api::Ref& pod, bool refused)>;
  // Called for each that did, or that was only reported.
  using OnEvicted = std::function<void(const core::Eviction&, bool report_only)>;

  Evictor(Context context, OnFailed on_failed, OnEvicted on_evicted = {})
      : context_(context), on_failed_(std::move(on_failed)), on_evicted_(std::move(on_evicted)), turns_(context.loop) {}

  void Add(core::EvictionPlan plan);
  void Add(core::Annotation mark);
  [[nodiscard]] bool idle() const { return running_.empty(); }

 private:
  Task<> Run(core::EvictionPlan plan);
  Attempt Evict(const core::Eviction* eviction);
  void Tell(const core::Eviction& eviction, bool report_only);

  Task<> Keep(core::Annotation mark);
  Attempt Store(const core::Annotation& mark, Lane lane);
  Attempt Send(Lane lane, kube::Request request, bool insist);

  Context context_;
  OnFailed on_failed_;
  OnEvicted on_evicted_;
  // By object and annotation, so that the last mark decided is the one that stays.
  Turns turns_;
  TaskSet running_;
};

}  // namespace berth::scheduler
