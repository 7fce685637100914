#pragma once

#include <memory>
#include <string_view>

#include "k8s/runtime/controller.h"

namespace berth::admission {

// On an admitted Job with Kueue's run-time limit: how long it has had a pod on a node, and up to when that is counted.
inline constexpr std::string_view kRanFor = "berth.dev/ran-for";
inline constexpr std::string_view kCountedUntil = "berth.dev/counted-until";

// Ends such a Job once its runs add up to the limit. An activeDeadlineSeconds set at admission would also count the
// time that an evicted Job spends in line.
std::unique_ptr<live::Controller> MakeRunTimeController(const live::Services& services);

}  // namespace berth::admission
