#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "model/tuning/hardware.h"
#include "model/tuning/node_tuning.h"

namespace berth::tuning {

// Everything that it sets, as `berth tune render` shows it. Without `hardware`, `needsMachine` names what is
// left out. `runtime` is "crio" or "containerd".
nlohmann::json Render(const NodeTuning& tuning, const Hardware* hardware, std::string_view runtime);

}  // namespace berth::tuning
