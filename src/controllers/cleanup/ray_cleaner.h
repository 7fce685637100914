#pragma once

#include <set>
#include <string>
#include <utility>

#include "controllers/cleanup/ray_objects.h"
#include "controllers/cleanup/surroundings.h"
#include "k8s/runtime/reconciler.h"

namespace berth::cleanup {

// Ends Ray clusters whose job is over, or whose dashboard shows no activity.
class RayCleaner {
 public:
  explicit RayCleaner(const Surroundings& around);

  void TouchAll();
  live::Reconciler& passes() { return passes_; }
  [[nodiscard]] bool idle() const { return passes_.idle(); }

 private:
  void PutCluster(api::Json json);
  void EraseCluster(const std::string& key);
  void PutJob(api::Json json);
  void EraseJob(const std::string& key);
  void TouchClustersOf(const RayJob& job);
  [[nodiscard]] const RayJob* CreatorOf(const RayCluster& cluster) const;
  [[nodiscard]] bool IsBorrowed(const RayCluster& cluster) const;
  [[nodiscard]] Case CaseOf(const RayCluster& cluster, Cause cause) const;
  [[nodiscard]] Reading ReadFinish(const RayCluster& cluster) const;
  [[nodiscard]] bool MayIdle(const RayCluster& cluster) const;
  live::Task<live::Revisit> Pass(std::string key);

  Surroundings around_;
  StringMap<RayCluster> clusters_;
  StringMap<RayJob> jobs_;
  // The uid of a cluster's owner, and the cluster's key.
  std::set<std::pair<std::string, std::string>> owned_;
  // How many unfinished jobs select each cluster, by its key.
  StringMap<int> borrowers_;
  // Why the last reading of each cluster failed, so that it is logged once.
  StringMap<std::string> failures_;
  const live::Feed* cluster_feed_;
  const live::Feed* job_feed_;
  live::Reconciler passes_;
};

}  // namespace berth::cleanup
