#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "core/eviction/candidates.h"
#include "core/eviction/offers.h"
#include "core/eviction/vacancy.h"
#include "core/eviction/victim_rules.h"
#include "core/placement/confinement.h"
#include "core/placement/terms.h"

namespace berth::core {

// Assumes one gang's pods, removing others out of their way where it must. Each pod takes the node where that does the
// least cost. To be used within a trial.
class Preemptor {
 public:
  struct Parts {
    Ledger& ledger;
    Vacancy& vacancy;
    VictimRules& rules;
    Offers& offers;
    Terms& terms;
    Instant now;
  };

  // Admits the gang, if it needs that.
  Preemptor(Parts parts, Gang& gang);

  // Valid for as long as this is.
  Placer placer();
  // Removes pods until the gang's queues are within their bounds. On failure the caller must undo what it removed.
  bool Relieve();
  // Puts back every victim that the assigned pods leave room for. False if those pods are then not all validly placed.
  bool ReprieveAll();

  // The keys that the assigned pods are charged for, and those of the minResources that were admitted with them.
  [[nodiscard]] const Keys& grown() const { return grown_; }
  // The keys for which Relieve had to remove pods.
  [[nodiscard]] Keys Relieved() const;
  // The first pod assigned whose place decides where others can go, and that place. Null if there is none.
  struct Anchor {
    const Pod* pod = nullptr;
    const Node* node = nullptr;
  };
  [[nodiscard]] Anchor anchor() const { return anchor_; }
  // Whether any pod was ever given a node.
  [[nodiscard]] bool placed_any() const { return !assigned_.empty(); }
  // The first bound that the gang's queues are past.
  [[nodiscard]] std::optional<Limit> Overrun() const;
  // From now on the gang's own queue must also end within deserved on these keys.
  void HoldToDeserved(Keys keys) { held_to_deserved_ = std::move(keys); }

 private:
  // What keeps a pod off a node.
  struct Want {
    Keys resources;
    bool devices = false;
  };

  // Assumes the pod, or changes nothing.
  Result<void, Refusal> Assume(Pod& pod);
  bool TakeCheapest(size_t count, const PlacingWay& way);
  [[nodiscard]] Want WantOn(Pod& pod, Node& node);
  [[nodiscard]] Keys KeysOf(const Pod& pod, const Want& want) const;
  [[nodiscard]] ResourceId KeyToRelieve(const Limit& limit) const;
  [[nodiscard]] Cost CostSince(size_t mark) const;
  [[nodiscard]] bool Blocks(const Vacancy::Entry& entry) const;
  [[nodiscard]] bool IsAssumedHere(const Pod& pod) const { return pod.gang == &gang_ && pod.pending(); }
  [[nodiscard]] bool TakeOtherDevices(Node& node);
  [[nodiscard]] bool Harmless(const Vacancy::Entry& entry);
  [[nodiscard]] bool NeighboursAgree();
  [[nodiscard]] bool MayDisturb(const Pod& other) const;
  [[nodiscard]] bool NeighboursForbid(const Pod& pod, const Node& node) const;
  void ShareLeftover(const Node& node, const OfferHeap& used);
  std::vector<Lead> LeadsFor(const Pod& pod);
  const Bitset& WithinReach(const Pod& pod);
  OfferHeap& OffersFor(const Pod& pod);
  bool AssumeOnBestOffer(Pod& pod);
  bool AssumeOn(Pod& pod, Node& node);
  bool RemoveUntilAssumed(Pod& pod, Node& node, const Keys& short_of, bool counted, const Unit* only);
  bool TryAssume(Pod& pod, Node& node);
  bool AssumeByRemovingAnywhere(Pod& pod, const Refusal& refusal);
  void NoteGrowth(const Amounts& amounts);
  void Reprieve(size_t from, bool with_quota);

  Parts parts_;
  Gang& gang_;
  // For a gang that keeps to domains, in place of the shared offers. They hold for one try in one domain.
  std::optional<Offers> fenced_offers_;
  // For such a gang too: by shape, the nodes that were leads before anything was removed.
  std::map<uint64_t, Bitset> within_reach_;
  Keys grown_;
  Amounts promised_before_;
  Keys held_to_deserved_;
  // Every pod assigned here, some since removed by a trial.
  Unit assigned_;
  // One of each kind among those that may object to a neighbour or share a volume.
  std::vector<const Pod*> particular_;
  bool any_particular_ = false;
  bool any_pinned_ = false;
  Anchor anchor_;
  std::map<std::pair<QueueId, ResourceId>, Relief> relief_;
};

}  // namespace berth::core
