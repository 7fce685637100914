#include "core/eviction/leads.h"

#include <algorithm>

#include "core/placement/selection.h"

namespace berth::core {
namespace {

// What is leaving is often held for others already.
bool HasRoomOnceVacated(const Pod& pod, const Node& node, const ResourceNames& names) {
  const Shape::Key& shape = pod.shape->key;
  if (!pod.solo && shape.feasible->least_stock > std::max<int64_t>(0, node.devices - node.kept_devices)) return false;
  return std::ranges::all_of(shape.requests, [&](const Amount& ask) {
    return !names.IsAccelerator(ask.key) || !node.Supplies(*pod.shape, ask.key) ||
           ask.value <= node.Free(ask.key) + Quantity::Millis(node.leaving_accelerators);
  });
}

}  // namespace

LeadFinder::LeadFinder(Ledger& ledger, const Pod& pod)
    : index_(ledger.index()),
      allowed_(pod.shape->key.feasible->nodes),
      needed_(LeastAccelerators(pod, ledger.names())),
      roomy_(index_.WithAccelerators(needed_)),
      places_(ledger.nodes().size()) {
  roomy_ &= allowed_;
  const Bitset& vacating = ledger.vacating();
  for (size_t id = vacating.Next(0); id != Bitset::kEnd; id = vacating.Next(id + 1)) {
    const Node& node = *ledger.FindNode(NodeId(id));
    if (!node.exists || !allowed_.Test(node.rank) || !HasRoomOnceVacated(pod, node, ledger.names())) continue;
    roomy_.Set(node.rank);
    SumOn(node.rank, Cost());
  }
}

LeadFinder::Sum& LeadFinder::SumOn(size_t rank, const Cost& cost) {
  if (places_[rank] == 0) {
    sums_.push_back({.lead = {.cost = cost, .rank = rank}});
    places_[rank] = sums_.size();
  }
  return sums_[places_[rank] - 1];
}

void LeadFinder::Add(const Candidate& candidate, int32_t distance, bool roomy_only) {
  if (!(roomy_only || candidate.accelerators == 0 ? roomy_ : allowed_).Test(candidate.rank)) return;
  Cost cost = candidate.cost;
  cost.distance = distance;
  Sum& sum = SumOn(candidate.rank, cost);
  sum.lead.cost = std::min(sum.lead.cost, cost);
  sum.accelerators += candidate.accelerators;
}

std::vector<Lead> LeadFinder::Leads() const {
  std::vector<Lead> leads;
  for (const auto& [lead, accelerators] : sums_) {
    const Node& node = *index_.by_rank()[lead.rank];
    const int64_t lacking = needed_ - accelerators;
    if (lacking <= 0 || lacking <= index_.StateOf(node).free_accelerators + node.leaving_accelerators) {
      leads.push_back(lead);
    }
  }
  return leads;
}

}  // namespace berth::core
