#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "core/engine/effects.h"
#include "core/engine/job_view.h"
#include "core/engine/namespace_view.h"
#include "core/engine/overview.h"
#include "core/engine/policy.h"
#include "core/engine/use.h"
#include "k8s/api/object.h"

namespace berth::core {

struct Past;

// Chooses which waiting gangs start, and which running pods make room for them. It has no I/O, clock or threads, and
// equal sequences of calls give equal results. Objects may arrive in any order. Not thread-safe.
class Engine {
 public:
  explicit Engine(Policy policy = {});
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  void SetPolicy(Policy policy);
  // Adds usage from before the first Decide. It may come in parts, also after that.
  void Recall(const Past& past);

  // Adds or updates an object; one with a known name and a new uid replaces the old. A pod that the engine has placed
  // stays placed, and a claim allocated, while updates still show it without a node or an allocation.
  void Put(api::Object object);
  // Reads only the object's type and key (and the kind of a Workload).
  void Erase(const api::Object& object);

  // Takes back a Binding that certainly did not happen: the pod waits again, shows `cause`, and is retried after a
  // pause that grows with each failure. Its fresh allocations are forgotten, unless Put has shown them as written.
  // Needed for a pod that was deleted meanwhile too.
  void BindingFailed(const Binding& binding, std::string cause, Instant now);
  // Why a Binding that has yet to be carried out should be given up, as of the last Decide: another has taken its
  // device or its room meanwhile.
  [[nodiscard]] std::optional<std::string> ObjectionTo(const Binding& binding) const;
  // Takes back an Eviction. If it was `refused`, the pod is left out of plans for a while.
  void EvictionFailed(const api::Ref& pod, bool refused, Instant now);

  // Tries every gang that the calls since the last one, or the passing of time, could have helped. Once it has
  // spent `steps`, of about 50 ns each, it begins no further turn, and the next call goes on from there.
  [[nodiscard]] Effects Decide(Instant now, std::optional<int64_t> steps = std::nullopt);
  // May be called as rarely as the caller likes; changes are merged until then. Empty unless Decide has been called
  // since the last change.
  [[nodiscard]] Report TakeReport();

  // The state for people to read; see overview.h. It decides nothing, and its cost follows the size of the cluster.
  // A gang that has changed since the last Decide may be missing from its `waits`.
  [[nodiscard]] Overview Describe(Instant now);
  // Applies the monthly budgets as Decide would, for a caller who has put every object and only describes.
  void ApplyBudgets(Instant now);
  // The queues alone, without their counts of gangs and groups. Its cost follows their number.
  [[nodiscard]] std::vector<QueueView> DescribeQueues(Instant now);
  // Every job, with its pods. Its cost follows their number.
  [[nodiscard]] std::vector<JobView> DescribeJobs(Instant now);
  // Nothing unless the last call was Decide, and that left the gang waiting.
  [[nodiscard]] std::optional<Diagnosis> Diagnose(const workload::GangKey& gang);
  // With an empty `ns`, every queue and gang. Its cost follows the number of gangs.
  [[nodiscard]] NamespaceView DescribeNamespace(const std::string& ns, Instant now);
  // As of the last Decide.
  [[nodiscard]] Quote QuoteFor(const Proposal& proposal);

  // What a pod that has, or had, a node holds, and for whom. Nothing if it has changed since the last Decide.
  [[nodiscard]] std::optional<PodUse> UseOf(const api::Ref& pod) const;
  // Those whose gang has that name.
  [[nodiscard]] std::vector<OpenJob> OpenJobs(const std::string& ns, const std::string& group) const;
  // By queue, in thousandths: the GPUs that it states as deserved, or else its share by weight whatever the demand.
  [[nodiscard]] StringMap<int64_t> FairGpus() const;

  // The object as it was last put, or null. Valid until the next call that changes the engine.
  [[nodiscard]] const api::Pod* FindPod(std::string_view key) const;
  [[nodiscard]] const api::ResourceClaim* FindClaim(std::string_view key) const;
  [[nodiscard]] const api::PersistentVolumeClaim* FindVolumeClaim(std::string_view key) const;
  [[nodiscard]] const api::PersistentVolume* FindVolume(std::string_view name) const;

  // Recomputes every sum from its parts, and returns what differs. For tests.
  [[nodiscard]] std::vector<std::string> Audit() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace berth::core
