#pragma once

#include <set>
#include <string>
#include <string_view>

#include "sim/plan.h"
#include "sim/scene.h"

namespace berth::sim {

// Stand-ins for what runs beside berth: kubelets, a DRA driver, the controllers of claims and of disruption budgets,
// and garbage collection. Each looks at an object some time after it has changed, and makes one write at a time.
class Cluster {
 public:
  Cluster(Scene& scene, const Plan& plan);

  // Devices no longer fail to attach, and nothing takes long.
  void Calm();
  // From now on a pod succeeds soon after it starts, as do those that run.
  void LetPodsFinish();
  // Whether a deleted pod with a grace period of its own takes all that it is given.
  void SetStubborn(bool stubborn) { stubborn_ = stubborn; }

  // A pod that has a node ends as its container would, with that exit code.
  void EndPod(const std::string& key, int exit_code);

 private:
  void Notice(const std::string& key, const Json& object, Change change);
  void LookAgain(const std::string& key, Duration at_least = {});
  void Look(const std::string& key);
  [[nodiscard]] bool IsOrphan(const Json& object) const;

  void MakeClaimFor(const std::string& key, const Census::Pod& pod);
  void RunPod(const std::string& key, const Census::Pod& pod);
  void CollectStrandedPod(const std::string& key, const Census::Pod& pod);
  void EvictFromSilentNode(const std::string& key, const Census::Pod& pod);
  void TendClaim(const std::string& key, const Census::Claim& claim);
  void AttachDevices(const std::string& key);
  void TendBudget(const std::string& key);

  Scene& scene_;
  Duration lag_;
  bool attaches_;
  bool calm_ = false;
  bool finishing_ = false;
  bool stubborn_ = false;
  int claims_made_ = 0;
  std::set<std::string> due_;
  std::set<std::string, std::less<>> deleted_uids_;
  // The uid of each owned object's owner.
  StringMap<std::string> owners_;
};

}  // namespace berth::sim
