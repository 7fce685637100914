#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "model/tuning/profile.h"

namespace berth::tuning {

struct ProfileFiles {
  // At least one, in the order read.
  std::vector<Profile> profiles;
  std::vector<std::string> warnings;
};

// Reads the profiles in files, folders and "-", as kubectl would. An error is "file:line: PerformanceProfile name:
// field: cause". Two profiles with one name or one selector are an error too, as are two that select a Node of the
// files. Other objects are passed over.
Result<ProfileFiles> ReadProfiles(const std::vector<std::string>& paths);

// The same for `text`, which messages call "text".
Result<ProfileFiles> ParseProfiles(std::string_view text);

// The only profile of the files, for a command that acts on one node. Warnings are appended to `warnings`.
Result<Profile> ReadOneProfile(const std::vector<std::string>& paths, std::vector<std::string>& warnings);

}  // namespace berth::tuning
