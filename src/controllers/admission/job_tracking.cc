#include "controllers/admission/job_tracking.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace berth::admission {
namespace {

constexpr std::string_view kTrackingFinalizer = "batch.kubernetes.io/job-tracking";

live::Write SetTracking(const api::Meta& pod, bool tracked) {
  std::vector<std::string> finalizers = pod.finalizers;
  std::erase(finalizers, kTrackingFinalizer);
  if (tracked) finalizers.emplace_back(kTrackingFinalizer);
  return {.body = fmt::format(R"({{"metadata":{{{},"finalizers":{},"annotations":{{"{}":{}}}}}}})", live::Guard(pod),
                              nlohmann::json(finalizers).dump(), kInterrupted, tracked ? "null" : R"("true")")};
}

}  // namespace

bool IsTracked(const api::Meta& pod) { return std::ranges::count(pod.finalizers, kTrackingFinalizer) > 0; }

live::Write Untrack(const api::Meta& pod) { return SetTracking(pod, false); }

live::Write TrackAgain(const api::Meta& pod) { return SetTracking(pod, true); }

}  // namespace berth::admission
