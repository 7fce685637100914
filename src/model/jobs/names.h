#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

namespace berth::jobs {

// The enumerator at the place of `name` in `names`.
template <typename Enum, size_t kCount>
std::optional<Enum> Named(const std::array<std::string_view, kCount>& names, std::string_view name) {
  for (size_t i = 0; i < kCount; ++i) {
    if (names[i] == name) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

// The labels and annotations that Volcano gives a Job's pods.
inline constexpr std::string_view kJobNameKey = "volcano.sh/job-name";
inline constexpr std::string_view kJobNamespaceKey = "volcano.sh/job-namespace";
inline constexpr std::string_view kJobVersionKey = "volcano.sh/job-version";
inline constexpr std::string_view kTaskKey = "volcano.sh/task-spec";
inline constexpr std::string_view kPartitionKey = "volcano.sh/partition-id";

// On a Job's PodGroup: which scheduler its pods will name.
inline constexpr std::string_view kSchedulerNameKey = "berth.dev/scheduler-name";
// It asks for nothing until its Job is resumed, or can make its pods.
inline constexpr std::string_view kSetAsideKey = "berth.dev/set-aside";
// A hash of what its sizes and pod sets were worked out from, which saves a dry run for each Job after a restart.
inline constexpr std::string_view kDescribedFromKey = "berth.dev/described-from";

}  // namespace berth::jobs
