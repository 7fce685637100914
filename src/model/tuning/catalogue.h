#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "base/string_map.h"
#include "k8s/api/json.h"
#include "k8s/api/meta.h"
#include "model/tuning/profile.h"
#include "model/tuning/tuned_objects.h"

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

// What one node is to have. It points into its Catalogue.
struct Target {
  // As in NodeTuning. Both are empty for a node that is to be untuned.
  std::string name;
  std::string revision;
  // Why the node must be left as it is, or empty.
  std::string problem;
  bool paused = false;
  // Either may be null.
  const Profile* profile = nullptr;
  const Recommendation* tuned = nullptr;

  // For a target with a revision.
  [[nodiscard]] NodeTuning Tuning() const;
};

// The profiles and Tuned objects of a cluster. The agent and the roll-out each keep one, and so agree on which profile
// a node has.
class Catalogue {
 public:
  // One that is being deleted counts as gone. Throws FieldError if even its name cannot be read.
  void Put(api::Json object, std::string_view api_version);
  void Erase(const std::string& name) { profiles_.erase(name); }

  [[nodiscard]] const StringMap<StoredProfile>& profiles() const { return profiles_; }
  // One outside the namespaces that count is left out too.
  void PutTuned(api::Json object);
  void EraseTuned(const api::Ref& ref) { tuned_.Erase(ref.key()); }
  [[nodiscard]] const TunedObjects& tuned() const { return tuned_; }

  [[nodiscard]] Target TargetOf(const api::Labels& labels) const;

 private:
  StringMap<StoredProfile> profiles_;
  TunedObjects tuned_;
};

}  // namespace berth::tuning
