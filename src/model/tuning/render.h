#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "model/tuning/hardware.h"
#include "model/tuning/profile.h"

namespace berth::tuning {

// Everything that the profile sets, as `berth tune render` shows it. Without `hardware`, `needsMachine` names what is
// left out. `runtime` is "crio" or "containerd".
nlohmann::json Render(const Profile& profile, const Hardware* hardware, std::string_view runtime);

}  // namespace berth::tuning
