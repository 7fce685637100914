#pragma once

#include <nlohmann/json_fwd.hpp>

#include "base/result.h"
#include "model/tuning/profile.h"

namespace berth::tuning {

// An array of the MachineConfig, KubeletConfig, Tuned and RuntimeClass that give the profile's settings on OpenShift.
// It fails if no machine config pool can be told from the profile.
Result<nlohmann::json> RenderForOpenShift(const Profile& profile);

}  // namespace berth::tuning
