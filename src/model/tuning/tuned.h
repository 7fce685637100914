#pragma once

#include <string>
#include <vector>

#include "model/tuning/profile.h"

namespace berth::tuning {

struct TunedProfile {
  std::string name;
  // The text of its tuned.conf.
  std::string data;
};

// The main profile first, then those that it includes by kernel and by CPU vendor.
std::vector<TunedProfile> TunedProfilesOf(const Profile& profile);

}  // namespace berth::tuning
