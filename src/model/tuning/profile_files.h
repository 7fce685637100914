#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "model/tuning/node_tuning.h"
#include "model/tuning/tuned_objects.h"

namespace berth::tuning {

struct ProfileFiles {
  // In the order read. There is at least one, or else a Tuned object.
  std::vector<Profile> profiles;
  TunedObjects tuned;
  std::vector<api::Meta> nodes;
  std::vector<std::string> warnings;

  // What a node with that profile, which may be null, is to have. If the files have one Node, its labels choose among
  // the Tuned objects' profiles. Otherwise only one may be recommended.
  [[nodiscard]] Result<NodeTuning> TuningWith(const Profile* profile) const;
};

// Reads the profiles in files, folders and "-", as kubectl would. An error is "file:line: PerformanceProfile name:
// field: cause". Two profiles with one name or one selector are an error too, as are two that select a Node of the
// files. Other objects are passed over.
Result<ProfileFiles> ReadProfiles(const std::vector<std::string>& paths);

// The same for `text`, which messages call "text".
Result<ProfileFiles> ParseProfiles(std::string_view text);

// For a command that acts on one node, so the files may have only one PerformanceProfile. Warnings are appended to
// `warnings`.
Result<NodeTuning> ReadNodeTuning(const std::vector<std::string>& paths, std::vector<std::string>& warnings);

}  // namespace berth::tuning
