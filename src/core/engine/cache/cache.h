#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/engine/cache/bookings.h"
#include "core/engine/cache/claims.h"
#include "core/engine/cache/departures.h"
#include "core/engine/cache/failing_nodes.h"
#include "core/engine/cache/gangs.h"
#include "core/engine/cache/keeps.h"
#include "core/engine/cache/pod_sets.h"
#include "core/engine/cache/pods.h"
#include "core/engine/cache/standing.h"
#include "core/eviction/budgets.h"
#include "core/placement/gpu_estimator.h"
#include "k8s/api/object.h"

namespace berth::core {

// What the cache has found among the pods that calls for an effect.
struct Findings {
  // Pods that came with a node, or grew on it, each with what it was counted for before.
  std::vector<std::pair<api::Ref, Amounts>> grown;
  // Pods that were warned before a restart.
  std::vector<api::Ref> warned;
  std::vector<Annotation> annotations;
  std::vector<Notice> notices;
};

// Keeps the ledger in step with the objects, which may arrive in any order. Each kind goes to the part that owns it.
class Cache {
 public:
  Cache(Ledger& ledger, Budgets& budgets, const Policy& policy) : ledger_(ledger), budgets_(budgets), policy_(policy) {}

  void Put(api::Object object);
  void Erase(const api::Object& object);
  void PolicyChanged(const Policy& before);
  // Counts everything that has changed.
  void Settle(Instant now, uint64_t moment);
  // When Settle must be called, although no object changes.
  [[nodiscard]] std::optional<Instant> next_due() const;
  [[nodiscard]] std::vector<std::string> Audit() const;

  PodCache& pods() { return pods_; }
  ClaimCache& claims() { return claims_; }
  GangCache& gangs() { return gangs_; }
  PodSetCache& pod_sets() { return pod_sets_; }
  Standings& standings() { return standings_; }
  Departures& departures() { return departures_; }
  FailingNodes& failing_nodes() { return failing_nodes_; }
  Keeps& keeps() { return keeps_; }
  Bookings& bookings() { return bookings_; }
  [[nodiscard]] const Catalog& catalog() const { return catalog_; }
  Changes& changes() { return changes_; }
  Findings& findings() { return findings_; }

  Ledger& ledger() { return ledger_; }
  Budgets& budgets() { return budgets_; }
  [[nodiscard]] const Policy& policy() const { return policy_; }
  // Of the last Settle.
  [[nodiscard]] Instant now() const { return now_; }
  [[nodiscard]] uint64_t moment() const { return moment_; }
  // Recovery after a restart lasts until the end of the first Settle. Only then are statuses and annotations believed.
  [[nodiscard]] bool recovering() const { return recovering_; }
  // Likewise, and when the pods of another scheduler name have just become ours.
  [[nodiscard]] bool adopting() const { return adopting_; }

  GpuEstimator& gpu_estimator() { return gpu_estimator_; }

 private:
  void RenewGpus();
  void PutOne(api::Queue object);
  void EraseQueue(std::string_view name);
  void PutOne(api::DisruptionBudget object);
  void SetWorkload(const api::Workload& object, bool exists);
  void SetNamespace(const api::Namespace& object, bool exists);
  void SetAutomaticGroup(const api::PodGroup& object, bool exists);
  void NoteGrowth();

  // In topology.cc.
  void PutOne(api::HyperNode object);
  void PutOne(const api::ComputeDomain& object);
  void NetworkChanged();
  void SetNetworkTiers();
  void SettleNuma();

  Ledger& ledger_;
  Budgets& budgets_;
  const Policy& policy_;
  Catalog catalog_{policy_};
  Changes changes_;
  Findings findings_;
  Instant now_;
  uint64_t moment_ = 0;
  bool recovering_ = true;
  bool adopting_ = true;
  bool classes_changed_ = false;
  bool queues_changed_ = false;
  GpuEstimator gpu_estimator_;
  size_t names_counted_ = 0;
  Totals capacity_;

  PodCache pods_{*this};
  ClaimCache claims_{*this};
  GangCache gangs_{*this};
  PodSetCache pod_sets_{*this};
  Standings standings_{*this};
  Departures departures_{*this};
  FailingNodes failing_nodes_{*this};
  Keeps keeps_{*this};
  Bookings bookings_{*this};
};

}  // namespace berth::core
