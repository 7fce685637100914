#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "k8s/runtime/watches.h"
#include "model/jobs/group.h"
#include "model/jobs/lifecycle.h"

namespace berth::jobs {

// One Job, by uid, and what it owns. Its pods may come before it, and outlast it.
struct Tracked {
  // "namespace/name".
  std::string key;
  // Replaced and never changed, so that a pass can keep the one that it began with.
  std::shared_ptr<const Job> job;
  Status status;
  Observed observed;

  // What its PodGroup was last found or made to agree with.
  struct Agreement {
    std::string group_uid;
    int64_t generation = 0;
    Minimum minimum;

    bool operator==(const Agreement&) const = default;
  };
  Agreement agreed;

  // Refusals in a row, and the loop's elapsed time before which nothing more is created.
  int refusals = 0;
  Duration quiet_until{};
};

// Keeps the Volcano Jobs, with their pods and PodGroups, as the watches bring them.
class Tracker {
 public:
  // `changed` gets a Job's key. `listed` is called when `synced` may have changed.
  Tracker(live::Watches& watches, std::function<void(const std::string&)> changed, const std::function<void()>& listed);

  [[nodiscard]] bool synced() const;
  // Null unless the Job exists.
  [[nodiscard]] std::shared_ptr<Tracked> FindJob(std::string_view key) const;
  [[nodiscard]] std::vector<std::string> keys() const;
  // Whether some Job, perhaps one that has been deleted, has a pod of that key.
  [[nodiscard]] bool HasPod(std::string_view key) const { return pod_owners_.contains(key); }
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

  std::function<void(const std::string&)> changed_;
  // By namespace and uid. An entry lasts while one of the three tables below has it.
  StringTable<std::weak_ptr<Tracked>> entries_;
  StringMap<std::shared_ptr<Tracked>> by_key_;
  StringTable<std::shared_ptr<Tracked>> pod_owners_;
  StringTable<std::shared_ptr<Tracked>> group_owners_;
  size_t sweep_at_ = 0;
  Priorities priorities_;

  live::Feed& jobs_;
  live::Feed& pods_;
  live::Feed& groups_;
  live::Feed& priority_classes_;
};

}  // namespace berth::jobs
