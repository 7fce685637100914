#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "base/result.h"
#include "model/tuning/profile.h"

namespace berth::tuning {

// Whether the profile's own kubelet settings can be completed. DecodeProfile asks this.
Result<> CheckKubeletBase(const Profile& profile);

// A KubeletConfiguration with only what the profile decides, fit to be a drop-in. What the node reserves, and
// its eviction thresholds, are kept from `node_configs` unless the profile states them. Those are JSON; later ones win.
nlohmann::json KubeletConfigOf(const Profile& profile, const std::vector<std::string>& node_configs = {});

}  // namespace berth::tuning
