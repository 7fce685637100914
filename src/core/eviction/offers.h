#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "core/eviction/victim_rules.h"
#include "core/placement/terms.h"

namespace berth::core {

// Judges nodes for one pod without changing the ledger.
struct Estimator {
  Ledger& ledger;
  const VictimRules& rules;
  const Terms& terms;
  const Pod& pod;
  Instant now;

  // By sums alone, with devices merely counted. Nothing if taking every candidate away would not do.
  [[nodiscard]] std::optional<Cost> CostOn(const Node& node) const;
};

struct Offer {
  Cost cost;
  Node* node = nullptr;
  // The cost was found by making the room, not estimated.
  bool exact = false;
};

// The nodes on which room might be made for pods of one shape. Leads become offers only as they are needed, so the cost
// follows the number of pods and not of nodes. An offer is checked when it is taken, so the heap stays usable for as
// long as room only shrinks.
class OfferHeap {
 public:
  explicit OfferHeap(std::vector<Lead> leads);

  // The one with the least cost, or null. Valid until the next call.
  const Offer* Best(const Estimator& estimator);
  // Removes the best.
  void Pop();
  void Push(const Offer& offer);

 private:
  [[nodiscard]] bool IsWorthALook(const Lead& lead, size_t nodes) const;

  std::vector<Lead> leads_;
  std::vector<Offer> offers_;
};

struct Offers {
  // The heaps hold for a claimant that is not owed these keys.
  Keys unowed;
  std::map<uint64_t, OfferHeap> by_shape;
};

// The resources of which the node has less free than the pod asks.
Keys LackingOn(const Pod& pod, const Node& node);
bool HoldsDevices(const Pod& pod);

}  // namespace berth::core
