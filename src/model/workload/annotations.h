#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/time.h"
#include "k8s/api/meta.h"

// The annotations and labels that steer scheduling.
namespace berth::workload {

inline constexpr std::string_view kQueueName = "scheduling.volcano.sh/queue-name";
inline constexpr std::string_view kGroupMinMember = "scheduling.volcano.sh/group-min-member";
inline constexpr std::string_view kRunningEstimate = "berth.dev/running-estimate";
// On a pod that another scheduler places: once it runs, it counts in its group and that group's queue.
inline constexpr std::string_view kChargeToGroup = "berth.dev/charge-to-group";

// On a Queue.
inline constexpr std::string_view kAllowedNamespaces = "berth.dev/allowed-namespaces";
inline constexpr std::string_view kMaxPriority = "berth.dev/max-priority";
inline constexpr std::string_view kMaxRunTime = "berth.dev/max-run-time";
// On the root Queue.
inline constexpr std::string_view kEvictionMode = "berth.dev/eviction";

// Written by berth on a gang's PodGroup, or on one of its pods, to outlive a restart.
inline constexpr std::string_view kRoomFreedFor = "berth.dev/room-freed-for-pods";
inline constexpr std::string_view kShortSince = "berth.dev/below-minimum-since";
inline constexpr std::string_view kMinimumMet = "berth.dev/minimum-met";
inline constexpr std::string_view kFinishing = "berth.dev/finishing";
inline constexpr std::string_view kChargedTo = "berth.dev/charged-to";
inline constexpr std::string_view kAdmittedAt = "berth.dev/admitted-at";

// The annotation, else the label, else empty.
std::string_view Setting(const api::Meta& meta, std::string_view key);

inline bool AsksToBeCharged(const api::Meta& pod) { return Setting(pod, kChargeToGroup) == "true"; }

// Nothing unless all of the text is one such value.
std::optional<int32_t> ReadInt(std::string_view text);
std::optional<Duration> ReadDuration(std::string_view text);

}  // namespace berth::workload
