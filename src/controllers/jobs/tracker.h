#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "k8s/runtime/watches.h"
#include "model/jobs/group.h"
#include "model/jobs/lifecycle.h"

namespace berth::jobs {

// Pauses that double for as long as their cause keeps coming back.
struct Streak {
  int count = 0;
  Duration last{};

  Duration Next(Duration now, Duration first, Duration longest) {
    if (now - last > 2 * longest) count = 0;
    last = now;
    return std::min(first * (1 << std::min(count++, 16)), longest);
  }
};

// One Job, by uid, and what it owns. Its pods may come before it, and outlast it.
struct Tracked {
  // "namespace/name".
  std::string key;
  // Replaced and never changed, so that a pass can keep the one that it began with.
  std::shared_ptr<const Job> job;
  Status status;
  Observed observed;

  // Of its tasks, once the API server has been asked.
  std::shared_ptr<const Description> description;

  // Refusals in a row, and the loop's elapsed time before which nothing more is created.
  int refusals = 0;
  Duration quiet_until{};
  // The same after withdrawing a minimum or having pods rejected, which the leaving of its pods does not cut short.
  Streak withdrawals;
  Streak rejections;
  Duration resting_until{};
  // The uids of the pods that have been told why they are left on a lost node.
  std::set<std::string> left_alone;
  // And of those that a finalizer is known to keep.
  std::set<std::string> stuck;
};

// Keeps the Volcano Jobs, with their pods and PodGroups and the health of their nodes, as the watches bring them.
class Tracker {
 public:
  // `changed` gets a Job's key. `listed` is called when `synced` may have changed.
  Tracker(live::Watches& watches, std::function<void(const std::string&)> changed, const std::function<void()>& listed);

  [[nodiscard]] bool synced() const;
  // Null unless the Job exists.
  [[nodiscard]] std::shared_ptr<Tracked> FindJob(std::string_view key) const;
  // Of one namespace, or of all.
  [[nodiscard]] std::vector<std::string> keys(std::string_view ns = {}) const;
  // Whether some Job, perhaps one that has been deleted, has a pod of that key.
  [[nodiscard]] bool HasPod(std::string_view key) const { return pod_owners_.contains(key); }
  // The state of such a pod, or null.
  [[nodiscard]] PodState* FindPod(const api::Ref& ref);
  // The name of a volume of a leaving pod that only one node may write to. Empty if it has none.
  [[nodiscard]] std::string SingleWriterVolumeOf(std::string_view ns, const PodState& pod) const;
  [[nodiscard]] const Priorities& priorities() const { return priorities_; }

  live::Feed& jobs() { return jobs_; }
  live::Feed& pods() { return pods_; }
  live::Feed& groups() { return groups_; }

 private:
  std::shared_ptr<Tracked> Entry(std::string_view ns, std::string_view name, std::string_view uid);
  std::shared_ptr<Tracked> OwnerOf(api::Json metadata);
  void PutJob(api::Json json);
  void EraseJob(const api::Ref& ref);
  void PutPod(api::Json json);
  void ErasePod(const api::Ref& ref);
  void PutGroup(api::Json json);
  void EraseGroup(const api::Ref& ref);
  void PutNode(api::Json json);
  void SetHealth(const std::string& node, NodeHealth health);
  void TakeOffNode(const PodState& pod, const api::Ref& ref);
  void PutVolumeClaim(api::Json json);

  std::function<void(const std::string&)> changed_;
  // By namespace and uid. An entry lasts while one of the three tables below has it.
  StringTable<std::weak_ptr<Tracked>> entries_;
  StringMap<std::shared_ptr<Tracked>> by_key_;
  StringTable<std::shared_ptr<Tracked>> pod_owners_;
  StringTable<std::shared_ptr<Tracked>> group_owners_;
  size_t sweep_at_ = 0;
  Priorities priorities_;
  // A node that is not here is down.
  StringTable<NodeHealth> health_;
  StringTable<std::set<api::Ref>> pods_by_node_;
  std::set<std::string> single_writer_claims_;

  live::Feed& jobs_;
  live::Feed& pods_;
  live::Feed& groups_;
  live::Feed& priority_classes_;
  live::Feed& nodes_;
  live::Feed& volume_claims_;
};

}  // namespace berth::jobs
