#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>
#include <vector>

#include "core/engine/cache/catalog.h"
#include "core/engine/cache/changes.h"
#include "core/engine/gang/gang_info.h"
#include "core/engine/policy.h"
#include "core/eviction/budgets.h"
#include "core/ledger/ledger.h"
#include "k8s/api/object.h"

namespace berth::core {

// Owns the pods, claims and gangs, and keeps the ledger in step with the objects. A changed pod is taken out of every
// sum at once and put back at the next Settle, when the objects that it depends on are in too.
class Cache {
 public:
  Cache(Ledger& ledger, Budgets& budgets, const Policy& policy) : ledger_(ledger), budgets_(budgets), policy_(policy) {}

  void Put(api::Object object);
  void Erase(const api::Object& object);
  void PolicyChanged(const Policy& before);

  // Counts everything that has changed.
  void Settle(Instant now, uint64_t moment);
  // The gangs that have changed since the last call, each once.
  std::vector<GangInfo*> TakeTouched();
  // Forgets a gang that has no pods and no object, and that nothing points to any more.
  void Dismiss(const GangInfo& gang);
  Changes& changes() { return changes_; }

  void Touch(GangInfo& gang);
  // Has the pod read again at the next Settle.
  void Refresh(Pod& pod);
  void Refresh(Claim& claim);
  // Gives the claim's devices back, if it has any.
  void Deallocate(Claim& claim);
  void Unadmit(GangInfo& gang);
  // Takes a pod that has been assigned off its gang's waiting list.
  void Delist(Pod& pod);
  // Notes that an assigned pod is being bound.
  void Assume(Pod& pod, uint64_t moment);
  void MakeSolo(Pod& pod);
  // Gives a profile to each of the gang's waiting pods that has none, after other pods' rules have refused one. False
  // if each had one.
  bool Profile(GangInfo& gang);
  // Gives up the room that is held for the gang.
  void DropNomination(GangInfo& gang);
  // Whether the gang's min_resources count as wanted by its queue, for pods that do not exist yet.
  void Expect(GangInfo& gang, bool expected);

  // What Settle has found among the pods that calls for an effect.
  struct Findings {
    // Pods that came with a node, or grew on it, each with what it was counted for before.
    std::vector<std::pair<api::Ref, Amounts>> grown;
    // Pods that were warned before a restart.
    std::vector<api::Ref> warned;
    std::vector<Annotation> annotations;
    std::vector<Notice> notices;
  };
  Findings TakeFindings() { return std::exchange(findings_, {}); }
  // When Settle must be called, although no object changes.
  [[nodiscard]] std::optional<Instant> next_due() const;

  // Whether, since the last call, an allocation that the engine did not make has overbooked a device.
  bool TakeOverbooking() { return std::exchange(overbooking_, false); }
  // In no order.
  std::vector<Claim*> AllocatedClaims();
  // Names the claims, by key, whose devices are another's, each with the cause. No pod is placed with one of them.
  void SetYielding(StringMap<std::string> causes);
  [[nodiscard]] const std::string* WhyYielding(const Claim& claim) const { return Find(yielding_, claim.key); }

  Pod* FindPod(std::string_view key);
  // Null if there is none, or it is another of that name.
  Pod* FindPod(const api::Ref& ref);
  Claim* FindClaim(std::string_view key);
  GangInfo* FindGang(const workload::GangKey& key);
  [[nodiscard]] const std::map<workload::GangKey, GangInfo>& gangs() const { return gangs_; }
  // By key, the terminating pods that have longer to stop than a borrower may.
  [[nodiscard]] const StringMap<Pod*>& slow_leavers() const { return slow_leavers_; }
  // Whether any running pod is known to end.
  [[nodiscard]] bool knows_ends() const { return pods_with_ends_ > 0; }
  [[nodiscard]] std::vector<std::string> Audit() const;

  static Batch::Key BatchKeyOf(const Pod& pod);

 private:
  friend class DryRun;

  void PutOne(api::Pod object);
  void PutOne(api::ResourceClaim object);

  void SetNamespace(const api::Namespace& object, bool exists);
  void PutOne(api::DisruptionBudget object);
  void SetAutomaticGroup(const api::PodGroup& object, bool exists);

  void PutOne(api::Queue object);
  void PutOne(const api::ResourceClaimTemplate& object);
  void EraseTemplate(const std::string& key);
  void PutGroup(workload::GangKey::Source source, api::PodGroup object);
  void ErasePod(std::string_view key);
  void EraseClaim(std::string_view key);
  void EraseGroup(workload::GangKey::Source source, const api::Meta& meta);
  void EraseQueue(std::string_view name);
  void RefreshPodsOf(std::string_view ns, std::string_view controller);
  void RefreshPods(const std::function<bool(const Pod&)>& chosen);
  void TouchAll();
  void NoteGrowth();

  // In pods.cc.
  bool UpdateInPlace(Pod& pod, api::Pod& object);
  void Detach(Pod& pod);
  void Attach(Pod& pod);
  void Join(Pod& pod);
  void CountMember(Pod& pod, int sign);
  Claim& LinkClaim(Pod& pod, std::string_view name);
  void AttachPlaced(Pod& pod, bool ours);
  void AttachPending(Pod& pod);
  void Enlist(Pod& pod);
  const std::string* ClassServing(ResourceId key);
  // What the requests are charged besides where DeviceClasses serve them.
  Amounts ServedCharges(const Amounts& requests);
  Shape::Key ShapeOf(Pod& pod);
  std::optional<Refusal> BlockerOf(const Pod& pod);
  std::optional<std::string> ClaimProblem(const Pod& pod);

  // In standing.cc.
  void JudgeStanding(Pod& pod, const workload::Traits& before);
  void Stamp(Pod& pod);
  [[nodiscard]] bool IsLost(const Pod& pod, const Node& node) const;
  void NoteLost(const Pod& pod);
  void ReviewTerminating();

  // In topology.cc.
  void PutOne(api::HyperNode object);
  void PutOne(const api::ComputeDomain& object);

  void NetworkChanged();
  void SetNetworkTiers();
  void SettleNuma();

  // In claims.cc.
  Claim& ClaimNamed(const std::string& key);
  void RefreshUsers(const Claim& claim, bool assigned_too);
  void CountStoredAllocations();
  void CloseClaims();
  void Recharge();
  void Recharge(Claim& claim);
  bool IsAbandoned(const Claim& claim);

  // In gangs.cc.
  GangInfo& GangNamed(const workload::GangKey& key);
  void RefreshMembers(GangInfo& gang);
  void Resolve(GangInfo& gang);
  void ReadSpecFromPods(GangInfo& gang, const Pod& member);
  void ResolveQueue(GangInfo& gang, const Pod* member);
  Queue& QueueOf(const GangInfo& gang, const workload::Membership* member);
  void MoveToQueue(GangInfo& gang, Queue& queue);
  [[nodiscard]] int32_t PriorityOf(const GangInfo& gang) const;

  // In pod_sets.cc.

  static bool PodSetsDiffer(const GangInfo& gang, const api::PodGroup& object);
  void ReadPodSets(GangInfo& gang);
  void ForgetPodSets(GangInfo& gang);
  void RereadPodSets();
  void ListDependencies(GangInfo& gang, bool listed);
  void TouchDependants(std::string_view key);
  // Null for a shared claim that is allocated already.
  Result<devices::DemandPtr> DemandOf(std::string_view ns, const api::PodClaim& entry);
  Amounts LikelyCharges(const GangInfo& gang, const devices::Demand& demand);
  void MeasureSet(GangInfo& gang, const workload::PodSet& set, std::set<std::string>& shared, Totals& ask);
  void Measure(GangInfo& gang);
  void SetMinResources(GangInfo& gang, Amounts amounts);

  // In dry_run.cc.
  void MakePlaceholders(GangInfo& gang);
  void LinkPlaceholderClaim(Pod& pod, api::PodClaim& entry);
  void DismissPlaceholders(GangInfo& gang);
  // Gives up what the gang holds or wants for pods that do not exist yet.
  void StandDown(GangInfo& gang);

  Ledger& ledger_;
  Budgets& budgets_;
  const Policy& policy_;
  Catalog catalog_{policy_};
  Instant now_;
  uint64_t moment_ = 0;

  StringTable<Pod> pods_;
  StringTable<Claim> claims_;
  std::map<workload::GangKey, GangInfo> gangs_;

  // The members of gangs, by the name of their controller.
  std::set<std::pair<std::string_view, Pod*>> by_controller_;

  StringMap<devices::DemandPtr> templates_;
  StringMap<std::string> yielding_;
  // The gangs whose pod sets name each claim or template.
  StringMap<std::set<GangInfo*, GangsByKey>> dependants_;

  // Keys, since a pod may be erased before the next Settle.
  std::vector<std::string> stale_pods_;
  std::vector<Claim*> stale_claims_;
  std::vector<GangInfo*> touched_;
  std::unordered_set<Pod*> pending_with_volumes_;
  bool all_touched_ = false;
  // Until the end of the first Settle. Only then are statuses and annotations believed.
  bool recovering_ = true;
  // Likewise, and when the pods of another scheduler name have just become ours.
  bool adopting_ = true;
  bool profiles_outdated_ = false;
  std::unordered_set<Pod*> terminating_;
  StringMap<Pod*> slow_leavers_;
  std::optional<Instant> next_loss_;
  Findings findings_;
  bool overbooking_ = false;
  bool classes_changed_ = false;
  bool volumes_changed_ = false;
  size_t names_counted_ = 0;
  Totals capacity_;
  int64_t pods_with_ends_ = 0;
  Changes changes_;
};

}  // namespace berth::core
