#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "model/tuning/profile.h"

// What a profile asks of the container runtime.
namespace berth::tuning {

// The handler that a profile adds to CRI-O, and the one that containerd has by default.
inline constexpr std::string_view kCrioHandler = "high-performance";
inline constexpr std::string_view kContainerdHandler = "runc";

inline constexpr std::string_view kNoPerPodControls =
    "the per-pod controls (cpu-load-balancing, cpu-quota, irq-load-balancing, cpu-c-states, cpu-freq-governor and "
    "cpu-shared) are unavailable on containerd; only CRI-O has them";

std::string RuntimeClassName(std::string_view profile);
nlohmann::json RuntimeClassOf(const Profile& profile, std::string_view handler);

// A drop-in for crio.conf.d.
std::string CrioConfigOf(const Profile& profile);

}  // namespace berth::tuning
