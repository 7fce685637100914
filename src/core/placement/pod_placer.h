#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/ledger/ledger.h"
#include "core/placement/terms.h"

namespace berth::core {

// A place for one pod.
struct Slot {
  Node* node = nullptr;
  VolumePlan volumes;
  NumaUsePtr numa;
  // For the pod's unallocated claims in order, and then for `extended`.
  devices::Solution devices;
  std::shared_ptr<const workload::ExtendedClaim> extended;
  devices::DemandPtr extended_demand;
};

// Why one node will not do.
struct Obstacle {
  enum class Kind : uint8_t {
    kResource,
    kDevices,
    kNeighbours,
    kVolumes,
    kClaimElsewhere,
    kOutsideFence,
    kNuma,
    kReserved,
    kBooked,
    kQuota,
    kBudget,
    kClaimError
  };

  Kind kind = Kind::kResource;
  // With kResource and kQuota.
  ResourceId key;
  // With the others. Valid until the placer's next call.
  std::string_view text;
};

// Finds a node for one waiting pod. Of the nodes that fit, it takes the one that gives the earliest firstAvailable
// alternatives, then the one that the pod prefers, then one with a model that its queue deserves, then the best by the
// strategy, then the tightest fit, then the first by name. Valid until the ledger next changes.
class PodPlacer {
 public:
  PodPlacer(Ledger& ledger, Pod& pod, const Terms& terms);

  // Has Fit and Take allocate other pods' claims too, ahead of its own.
  void AlsoAllocate(const std::vector<Claim*>& claims);
  // What its claims may still be charged, by key.
  [[nodiscard]] const api::ResourceList& device_quota() const { return device_quota_; }
  void SetDeviceQuota(api::ResourceList quota) { device_quota_ = std::move(quota); }

  // What keeps the pod off every node: its queue's limits, or a claim that it cannot use.
  [[nodiscard]] std::optional<Refusal> Veto() const;
  // For a node that the pod's feasible nodes allows.
  Result<Slot, Obstacle> Fit(Node& node);
  // Why the node cannot give the pod's devices, whatever else it lacks. Nothing if it can.
  std::optional<Obstacle> DeviceObstacle(Node& node);
  // Includes the veto.
  Result<Slot, Refusal> Best();
  // Assumes the pod and grants its claims.
  void Take(Slot slot);

  [[nodiscard]] const FeasibleNodes& feasible() const { return feasible_; }
  // Whether equal free resources make two allowed nodes equally good for the pod.
  [[nodiscard]] bool plain() const;

  // Calls `visit` with each allowed node whose class has the resources, by preference and then the tightest first,
  // until it returns false.
  template <typename Visit>
  void ForEachCandidate(const Visit& visit) {
    for (const FeasibleNodes::Tier& tier : tiers()) {
      for (auto entry = FirstClass(); entry != index_.classes().end(); entry = NextClass(entry)) {
        const Bitset& members = entry->second.members;
        for (size_t rank = members.NextShared(tier.nodes, 0); rank != Bitset::kEnd;
             rank = members.NextShared(tier.nodes, rank + 1)) {
          if (!visit(*index_.by_rank()[rank], tier.preference)) return;
        }
      }
    }
  }

 private:
  using ClassIterator = NodeIndex::Classes::const_iterator;

  using Visitor = std::function<bool(Node& node, int64_t preference)>;

  // As ForEachCandidate, in the order of the strategy.
  void ForEachByStrategy(const Visitor& visit);
  std::optional<Slot> Search();
  std::optional<Slot> SearchDeservedModels();
  [[nodiscard]] std::optional<Obstacle> CheckPluginGpus(const Node& node) const;
  void Fence(const Bitset& fence);
  void SkipKnownRefusals();
  void Reorder();
  [[nodiscard]] std::optional<Obstacle> CheckRejections(const Node& node) const;
  // The feasible nodes's, within the fence.
  [[nodiscard]] const Bitset& allowed() const { return fenced_ ? fenced_->nodes : feasible_.nodes; }
  [[nodiscard]] const std::vector<FeasibleNodes::Tier>& tiers() const {
    if (open_tiers_) return *open_tiers_;
    return fenced_ ? fenced_->tiers : feasible_.tiers;
  }
  [[nodiscard]] ClassIterator FirstClass() const;
  [[nodiscard]] ClassIterator NextClass(ClassIterator entry) const;
  [[nodiscard]] ClassIterator SkipShortRuns(ClassIterator entry, int64_t accelerators) const;
  [[nodiscard]] ClassIterator RoomyFrom(ClassIterator entry) const;
  [[nodiscard]] ResourceId Lacking(const Totals& free) const;
  [[nodiscard]] std::optional<Limit> RoomFor(ResourceId key) const;
  [[nodiscard]] api::ResourceList DeviceQuota() const;
  [[nodiscard]] std::optional<Obstacle> CheckNode(const Node& node) const;
  [[nodiscard]] bool CutsIntoReserved(const Node& node, const ReservedRoom::OnNode& reserved) const;
  void AddExtendedClaim(Slot& slot);
  std::optional<Obstacle> FindDevices(Slot& slot);
  std::optional<Obstacle> FindUnreservedDevices(Slot& slot, const ReservedRoom::OnNode& reserved);
  Obstacle Describe(devices::Shortfall shortfall, const Node& node, bool memorable);
  // Whether the least that its claims can be charged is more than is left.
  [[nodiscard]] bool IsOverQuotaAnywhere() const;
  void Note(const Obstacle& obstacle);
  [[nodiscard]] bool GaveUp() const;
  void Count(const Obstacle& obstacle, size_t nodes, StringMap<size_t>& causes) const;
  void CountSkipped(size_t nodes, StringMap<size_t>& causes);
  Result<Slot, Refusal> LookEverywhere();

  Ledger& ledger_;
  const NodeIndex& index_;
  Pod& pod_;
  const Shape::Key& shape_;
  const Terms& terms_;
  FeasibleNodes& feasible_;
  struct Fenced {
    Bitset nodes;
    std::vector<FeasibleNodes::Tier> tiers;
    StringMap<size_t> refusals;
  };
  std::optional<Fenced> fenced_;
  // Without the nodes that are known to refuse it, and in the order that bookings and kept nodes give.
  std::optional<std::vector<FeasibleNodes::Tier>> open_tiers_;
  Neighbours::Check neighbours_;
  std::vector<Claim*> unallocated_;
  std::vector<devices::Wanted> wanted_;
  // What it takes to use allocated claims that its queue does not pay for yet.
  Amounts adopted_;
  api::ResourceList device_quota_;
  int64_t accelerators_ = 0;
  // The extended claim last made, and the resources that it serves.
  StringMap<std::string> extended_classes_;
  std::shared_ptr<const workload::ExtendedClaim> extended_;
  devices::DemandPtr extended_demand_;
  // Where the strategy would have a share go on the node that is being visited.
  std::optional<int32_t> aim_;
  // The GPU key that the search is confined to, or empty.
  std::string_view only_;
  bool ignoring_misses_ = false;
  bool over_quota_ = false;
  int exhausted_searches_ = 0;
  std::string obstacle_text_;
  // The gravest thing met on any node so far.
  Refusal refusal_;
};

// "3 nodes: too little cpu; 1 node: cordoned", the commonest cause first.
std::string ListCauses(const StringMap<size_t>& counts);

// Places the pod on its best node, or changes nothing.
Result<void, Refusal> PlacePod(Ledger& ledger, Pod& pod, const Terms& terms);

// Takes back a placement that has not been handed out in a Start, with the claims that were granted for it and that no
// other pod uses.
void Withdraw(Ledger& ledger, Pod& pod);

}  // namespace berth::core
