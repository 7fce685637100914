#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "base/string_map.h"
#include "k8s/api/json.h"
#include "k8s/api/meta.h"
#include "model/tuning/profile.h"

namespace berth::tuning {

// A profile as a cluster holds it. One that is not valid still selects its nodes, so that a bad edit reverts nothing.
struct StoredProfile {
  api::Ref ref;
  int64_t generation = 0;
  api::Labels selector;
  bool paused = false;
  Result<Profile> profile;
  // JSON.
  std::string status;
};

// The profiles of a cluster. The agent and the roll-out each keep one, and so agree on which profile a node has.
class Catalogue {
 public:
  // One that is being deleted counts as gone. Throws FieldError if even its name cannot be read.
  void Put(api::Json object, std::string_view api_version);
  void Erase(const std::string& name) { profiles_.erase(name); }

  [[nodiscard]] const StringMap<StoredProfile>& profiles() const { return profiles_; }
  // By name. A node with more than one is left as it is.
  [[nodiscard]] std::vector<const StoredProfile*> Selecting(const api::Labels& labels) const;

 private:
  StringMap<StoredProfile> profiles_;
};

// "profiles a and b both select this node, ..."
std::string DescribeClash(const std::vector<const StoredProfile*>& profiles);

}  // namespace berth::tuning
