#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "k8s/api/meta.h"

// How the annotations and labels are read that give a pod its traits.
namespace berth::workload {

inline constexpr std::string_view kPreemptable = "volcano.sh/preemptable";
inline constexpr std::string_view kCooldown = "volcano.sh/cooldown-time";
inline constexpr std::string_view kTaskPriority = "volcano.sh/task-priority";

// As Volcano reads it: what Go cannot parse as a boolean is false.
bool ReadsAsTrue(std::string_view text);

// For each that cannot be read, its name, the cause and the outcome. `group` may be null.
std::vector<std::string> UnreadableTraits(const api::Meta& pod, const api::Meta* group);

}  // namespace berth::workload
