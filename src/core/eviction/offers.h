#pragma once

#include <cstdint>
#include <map>
#include <memory>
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
  // False if no pod with as many accelerators could have room there, whatever else it asks.
  [[nodiscard]] bool HasAccelerators(const Node& node) const;
};

struct Offer {
  Cost cost;
  Node* node = nullptr;
  // The cost was found by making the room, not estimated.
  bool exact = false;
  // No pod that the heap serves could have room there for less.
  Cost least;
};

// The nodes on which room might be made for pods that ask for the same accelerators on the same nodes. Leads become
// offers only as they are needed, so the cost follows the number of pods and not of nodes. An offer is checked when it
// is taken, so the heap stays usable for as long as room only shrinks.
class OfferHeap {
 public:
  // Pods for which this is equal get the same answer from every node.
  struct Asker {
    uint64_t shape = 0;
    QueueId queue;
    // Null unless it is solo.
    const Pod* pod = nullptr;
    uint64_t neighbour_resets = 0;

    bool operator==(const Asker&) const = default;
  };

  explicit OfferHeap(std::vector<Lead> leads);

  // For another asker than the last, every node is judged afresh.
  void Serve(const Asker& asker);
  // The one with the least cost, or null. Valid until the next call.
  const Offer* Best(const Estimator& estimator);
  // Removes the best.
  void Pop();
  void Push(const Offer& offer);
  // Keeps an offer that will not do for the next asker.
  void PassOver(const Offer& offer) { passed_over_.push_back({.cost = offer.least, .rank = offer.node->rank}); }
  void AddLead(const Lead& lead);

  // For pods that only resources keep off a node: one that asks no less than one that found no node finds none.
  void NoteFailure(const Amounts& requests) { failed_ = requests; }
  [[nodiscard]] bool WouldFail(QueueId queue, const Amounts& requests) const;

 private:
  [[nodiscard]] bool IsWorthALook(const Lead& lead, size_t nodes) const;

  Asker asker_;
  std::vector<Lead> leads_;
  std::vector<Offer> offers_;
  std::vector<Lead> passed_over_;
  Amounts failed_;
};

struct Offers {
  // All that the leads for a pod depend on.
  struct Key {
    std::shared_ptr<FeasibleNodes> feasible;
    int64_t accelerators = 0;
    int64_t least_accelerators = 0;
    Keys asked;
    // For a heap within a fence, which serves one shape.
    uint64_t shape = 0;

    auto operator<=>(const Key&) const = default;
  };

  // The heaps hold for a claimant that is not owed these keys.
  Keys unowed;
  std::map<Key, OfferHeap> heaps;
};

// The resources of which the node has less free than the pod asks.
Keys LackingOn(const Pod& pod, const Node& node);
bool HoldsDevices(const Pod& pod);

}  // namespace berth::core
