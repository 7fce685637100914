#include "core/placement/arrangement.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "core/placement/eligibility.h"
#include "core/placement/pod_placer.h"

namespace berth::core {
namespace {

// A placement costs about as much as this many steps of the search for devices.
constexpr int64_t kStepsPerPlacement = 5;
// Bounds the recursion.
constexpr size_t kMostChoices = 2000;

bool SameKind(const Pod& a, const Pod& b) {
  return a.shape == b.shape && a.object.spec.neighbour_rules == b.object.spec.neighbour_rules;
}

bool SharesAClaim(const Pod& pod) {
  return std::ranges::any_of(pod.claims, [](const Claim* claim) { return claim->named_by.size() > 1; });
}

class Arranger {
 public:
  Arranger(Ledger& ledger, const Unit& pods, const Terms& terms)
      : ledger_(ledger), terms_(terms), placements_left_(terms.search_budget / kStepsPerPlacement) {
    for (Pod* pod : pods) {
      const auto kind = std::ranges::find_if(kinds_, [&](const Unit& each) { return SameKind(*each.front(), *pod); });
      (kind == kinds_.end() ? kinds_.emplace_back() : *kind).push_back(pod);
    }
    // A pod with affinity goes after those that it may depend on.
    std::ranges::stable_sort(kinds_, {}, [](const Unit& kind) {
      return std::pair(!kind.front()->object.spec.neighbour_rules.affinity.empty(), kind.size());
    });
    for (const Unit& kind : kinds_) order_.insert(order_.end(), kind.begin(), kind.end());
    choices_ = order_.size() - kinds_.back().size() + (Anchors(*kinds_.back().front()) ? 1 : 0);
  }

  Arrangement Run() {
    if (choices_ == 0 || !TotalsSuffice() || !EachKindFitsAlone()) return Arrangement::kNone;
    if (choices_ > kMostChoices) return Arrangement::kOutOfBudget;
    if (Extend(0)) return Arrangement::kFound;
    return placements_left_ > 0 ? Arrangement::kNone : Arrangement::kOutOfBudget;
  }

 private:
  [[nodiscard]] const Bitset& NodesOf(const Unit& kind) const {
    return Survey(ledger_, *kind.front()->shape->key.feasible, terms_.exclusive_accelerators).nodes;
  }

  [[nodiscard]] bool TotalsSuffice() const {
    Totals lacking;
    for (const Pod* pod : order_) {
      for (const auto& [key, value] : pod->shape->key.requests) {
        if (std::ranges::count(pod->shape->key.served, key) == 0) lacking.at(key) += value;
      }
    }
    const Amounts asked = lacking.Entries();
    for (const Node* node : ledger_.nodes()) {
      if (std::ranges::none_of(kinds_, [&](const Unit& kind) { return NodesOf(kind).Test(node->rank); })) continue;
      for (const Amount& ask : asked) lacking.at(ask.key) -= std::max(Quantity(), node->Free(ask.key));
    }
    return std::ranges::none_of(asked, [&](const Amount& ask) { return lacking[ask.key].positive(); });
  }

  [[nodiscard]] bool EachKindFitsAlone() const {
    return std::ranges::all_of(kinds_, [&](const Unit& kind) {
      // Other members can make room for these.
      if (Anchors(*kind.front()) || !kind.front()->object.spec.neighbour_rules.spread.empty()) return true;
      const Trial trial(ledger_);
      return std::ranges::all_of(kind, [&](Pod* pod) { return PlacePod(ledger_, *pod, terms_).has_value(); });
    });
  }

  // The nodes worth trying for order_[at]: of nodes that no member could tell apart, only one.
  std::vector<Node*> Candidates(size_t at) {
    const bool plain = std::ranges::all_of(
        kinds_, [&](const Unit& kind) { return !kind.front()->particular() && kind.front()->claims.empty(); });
    // Two pods of a kind can swap nodes, so it is enough to try them in one order.
    const bool follows_twin = at > 0 && !plain && !order_[at]->particular() && SameKind(*order_[at - 1], *order_[at]);
    const size_t least_rank = follows_twin ? order_[at - 1]->assignment->node->rank : 0;
    PodPlacer placer(ledger_, *order_[at], terms_);
    std::vector<Node*> nodes;
    if (placer.Veto()) return nodes;
    std::set<std::pair<const NodeState*, std::vector<bool>>> seen;
    placer.ForEachCandidate([&](Node& node, int64_t) {
      if (plain && placer.plain()) {
        std::vector<bool> allowed;
        allowed.reserve(kinds_.size());
        for (const Unit& kind : kinds_) allowed.push_back(NodesOf(kind).Test(node.rank));
        if (!seen.emplace(&ledger_.index().StateOf(node), std::move(allowed)).second) return true;
      }
      if (node.rank >= least_rank) nodes.push_back(&node);
      return true;
    });
    placements_left_ -= static_cast<int64_t>(ledger_.nodes().size() / 64);
    return nodes;
  }

  bool Extend(size_t at) {
    if (at == choices_) return FillGreedily();
    for (Node* node : Candidates(at)) {
      if (--placements_left_ <= 0) return false;
      Trial trial(ledger_);
      PodPlacer placer(ledger_, *order_[at], terms_);
      Result<Slot, Obstacle> slot = placer.Fit(*node);
      if (!slot && slot.error().kind == Obstacle::Kind::kBudget) placements_left_ = 0;
      if (!slot) continue;
      placer.Take(*std::move(slot));
      if (Extend(at + 1)) {
        trial.Keep();
        return true;
      }
    }
    return false;
  }

  bool FillGreedily() {
    return std::all_of(order_.begin() + static_cast<std::ptrdiff_t>(choices_), order_.end(), [&](Pod* pod) {
      --placements_left_;
      return PlacePod(ledger_, *pod, terms_).has_value();
    });
  }

  Ledger& ledger_;
  const Terms& terms_;
  int64_t placements_left_;
  std::vector<Unit> kinds_;
  Unit order_;
  // How many of the first pods in `order_` are searched over.
  size_t choices_ = 0;
};

}  // namespace

bool Anchors(const Pod& pod) {
  const api::PodSpec& spec = pod.object.spec;
  const auto required = [](const api::PodAffinityTerm& term) { return term.weight == 0; };
  return std::ranges::any_of(spec.neighbour_rules.affinity, required) || SharesAClaim(pod) || !spec.volumes.empty();
}

Arrangement Arrange(Ledger& ledger, const Unit& pods, const Terms& terms) {
  return Arranger(ledger, pods, terms).Run();
}

}  // namespace berth::core
