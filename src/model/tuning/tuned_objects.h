#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "k8s/api/json.h"
#include "k8s/api/meta.h"
#include "model/tuning/tuned_conf.h"

// OpenShift's Tuned objects: profiles, and the rules by which a node gets one.
namespace berth::tuning {

inline constexpr std::string_view kTunedKind = "Tuned";
inline constexpr std::string_view kTunedV1 = "tuned.openshift.io/v1";

// A Tuned object has a namespace, but changes nodes. So in a cluster it counts only where tenants cannot write.
bool IsTunedNamespace(std::string_view ns);

struct Recommendation {
  // Holds for a node that has the label, if one of `nested` holds too or there is none.
  struct Rule {
    std::string label;
    std::optional<std::string> value;
    std::vector<Rule> nested;
  };

  // Its object's key.
  std::string object;
  std::string profile;
  // The lowest wins.
  int64_t priority = 0;
  bool everywhere = false;
  // Otherwise, one must hold.
  std::vector<Rule> rules;
  bool paused = false;
  // With its includes. The error names the object, the profile and the line.
  Result<CustomTuning> custom;
};

// One that is not valid still selects its nodes, so that a bad edit reverts nothing.
struct TunedObject {
  api::Ref ref;
  int64_t generation = 0;
  // What its errors begin with: "Tuned kube-system/network".
  std::string origin;
  // The first mistake outside its profiles' text, or empty.
  std::string problem;
  StringMap<Result<TunedConf>> profiles;
  std::vector<Recommendation> recommendations;
  // JSON.
  std::string status;
};

// Throws FieldError if even its name cannot be read.
TunedObject DecodeTuned(api::Json object);

class TunedObjects {
 public:
  void Put(TunedObject object);
  void Erase(const std::string& key);
  [[nodiscard]] const StringMap<TunedObject>& objects() const { return objects_; }

  // Those that count on a node with or without a PerformanceProfile, the best first. A PerformanceProfile has the
  // priority 20, as on OpenShift.
  [[nodiscard]] std::vector<const Recommendation*> Candidates(bool has_profile) const;
  // Null if the node gets none.
  [[nodiscard]] const Recommendation* For(const api::Labels& labels, bool has_profile) const;
  // What is wrong with an object or with any profile that it has or recommends. Empty if nothing.
  [[nodiscard]] std::string ProblemOf(const TunedObject& object) const;

 private:
  void Rank();
  [[nodiscard]] Result<CustomTuning> Resolve(const std::string& name) const;
  // `path` has the profiles that are being included, and `done` those that have been.
  Result<> Include(const std::string& name, std::vector<std::string>& path, std::vector<std::string>& done,
                   TunedConf& merged) const;

  StringMap<TunedObject> objects_;
  std::vector<Recommendation> ranked_;
};

}  // namespace berth::tuning
