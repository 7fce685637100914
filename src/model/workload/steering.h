#pragma once

#include <string_view>

#include "model/workload/annotations.h"

// Annotations with which an owner steers a job that has been submitted, and a Queue's defaults for its jobs.
namespace berth::workload {

// On a pod, a group or a workload: none of its pods starts.
inline constexpr std::string_view kHold = "berth.dev/hold";
// On the same: its gang has the priority of this class, since that of a pod cannot change.
inline constexpr std::string_view kPriorityClass = "berth.dev/priority-class";
// On a workload whose pod template cannot change: the queue that it names counts, and not the one that its pods name.
inline constexpr std::string_view kOverridesQueue = "berth.dev/overrides-queue";

// On a Queue.
inline constexpr std::string_view kDefaultRunTime = "berth.dev/default-run-time";
inline constexpr std::string_view kDefaultPreemptable = "berth.dev/default-preemptable";
inline constexpr std::string_view kDefaultNotice = "berth.dev/default-eviction-notice";

inline bool IsHeld(const api::Meta& meta) { return Setting(meta, kHold) == "true"; }

}  // namespace berth::workload
