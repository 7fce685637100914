#pragma once

#include <nlohmann/json_fwd.hpp>

#include "base/result.h"
#include "model/tuning/profile.h"

namespace berth::tuning {

// Whether the profile's own kubelet settings can be completed. DecodeProfile asks this.
Result<> CheckKubeletBase(const Profile& profile);

// A KubeletConfiguration with only what the profile decides, fit to be a drop-in.
nlohmann::json KubeletConfigOf(const Profile& profile);

}  // namespace berth::tuning
