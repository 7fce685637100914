#pragma once

#include <string_view>

// Annotations about taking turns.
namespace berth::workload {

// On a Queue.
inline constexpr std::string_view kYieldAfter = "berth.dev/yield-after";
inline constexpr std::string_view kMaxGpusPerUser = "berth.dev/max-gpus-per-user";
inline constexpr std::string_view kMonthlyGpuHours = "berth.dev/monthly-gpu-hours";
// On a pod, a group or a Queue.
inline constexpr std::string_view kMovable = "berth.dev/movable";
// On a pod or a group: how long it needs to save its work. The pod writes the second once it has.
inline constexpr std::string_view kEvictionNotice = "berth.dev/eviction-notice";
inline constexpr std::string_view kCheckpointedAt = "berth.dev/checkpointed-at";

// Written by berth: how often a gang has been evicted, and when a pod that was let in on its estimate must end.
inline constexpr std::string_view kEvictions = "berth.dev/evictions";
inline constexpr std::string_view kBackfilledUntil = "berth.dev/backfilled-until";

}  // namespace berth::workload
