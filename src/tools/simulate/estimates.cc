#include "tools/simulate/estimates.h"

#include <chrono>

namespace berth::simulate {

void EstimateWatch::Look(core::Engine& engine, Duration now, std::map<size_t, Estimate>& estimates) {
  constexpr Duration kPauseForEachWaiting = std::chrono::seconds(1);
  if (unestimated_.empty() || now < next_look_) return;
  const core::Overview overview = engine.Describe(trace_.origin + now);
  next_look_ = now + (kPauseForEachWaiting * std::ssize(overview.waits));
  for (const core::WaitView& wait : overview.waits) {
    if (!wait.estimated_start) continue;
    // The jobs of a table are named without their namespace.
    auto job = unestimated_.find(api::KeyOf(wait.gang.ns, wait.gang.name));
    if (job == unestimated_.end()) job = unestimated_.find(wait.gang.name);
    if (job == unestimated_.end()) continue;
    estimates[job->second] = {.start = *wait.estimated_start - trace_.origin, .kind = wait.estimate_kind};
    unestimated_.erase(job);
  }
}

}  // namespace berth::simulate
