#include "core/eviction/offers.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/eviction/candidates.h"
#include "core/eviction/eviction_rules.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

using workload::AmountOf;

// With this many offers to choose from, only a nearer relative's node is looked at. A small cluster can afford more.
size_t EnoughOffers(size_t nodes) { return nodes <= 256 ? 128 : 32; }

bool WorseOffer(const Offer& a, const Offer& b) {
  return std::tie(a.cost, a.node->rank) > std::tie(b.cost, b.node->rank);
}

bool WorseLead(const Lead& a, const Lead& b) { return std::tie(a.cost, a.rank) > std::tie(b.cost, b.rank); }

// What a node lacks for a pod, as others are taken off it.
class Gap {
 public:
  Gap(Ledger& ledger, const Pod& pod, const Node& node) {
    for (const ResourceId key : LackingOn(pod, node)) {
      resources_.push_back({.key = key, .value = AmountOf(pod.shape->key.requests, key) - node.Free(key)});
    }
    if (pod.claims.empty()) return;
    const int64_t free = ledger.inventory().Stock(node.id).free;
    likely_devices_ = pod.accelerators() - free;
    if (!pod.solo) sure_devices_ = pod.shape->key.feasible->least_stock - free;
  }

  [[nodiscard]] bool IsNarrowedBy(const Pod& other) const {
    const auto gives = [&](const Amount& left) {
      return left.value.positive() && AmountOf(other.shape->key.requests, left.key).positive();
    };
    return (likely_devices_ > 0 && HoldsDevices(other)) || std::ranges::any_of(resources_, gives);
  }

  void Take(const Pod& other) {
    if (HoldsDevices(other)) likely_devices_ -= other.accelerators();
    sure_devices_ -= DevicesHeld(other);
    for (auto& [key, value] : resources_) value -= AmountOf(other.shape->key.requests, key);
  }

  void AssumeDevices() { likely_devices_ = sure_devices_ = 0; }

  [[nodiscard]] bool lacks_devices() const { return sure_devices_ > 0; }
  [[nodiscard]] Keys resources() const {
    Keys keys;
    for (const auto& [key, value] : resources_) {
      if (value.positive()) keys.push_back(key);
    }
    return keys;
  }
  [[nodiscard]] bool open() const { return lacks_devices() || !resources().empty(); }

 private:
  Amounts resources_;
  int64_t likely_devices_ = 0;
  int64_t sure_devices_ = 0;
};

Shortage ShortageOf(Ledger& ledger, const Pod& pod, const Node& node, const Gap& gap) {
  Shortage shortage{.sure = gap.resources()};
  shortage.possible = shortage.sure;
  if (ledger.numa().Concerns(pod.shape->key)) {
    for (const auto& [key, value] : pod.shape->key.requests) shortage.possible.push_back(key);
  }
  for (const ResourceId key :
       pod.claims.empty() ? Keys() : DeviceKeysThatCount(*pod.gang->queue, *pod.shape, ledger.names())) {
    shortage.possible.push_back(key);
    if (gap.lacks_devices()) shortage.sure.push_back(key);
  }
  shortage.sure = WithGpuKeys(ledger, pod, &node, std::move(shortage.sure));
  shortage.possible = WithGpuKeys(ledger, pod, &node, std::move(shortage.possible));
  return shortage;
}

}  // namespace

Keys LackingOn(const Pod& pod, const Node& node) {
  Keys lacking;
  for (const auto& [key, value] : pod.shape->key.requests) {
    if (value > node.Free(key) && node.Supplies(*pod.shape, key)) lacking.push_back(key);
  }
  return lacking;
}

bool HoldsDevices(const Pod& pod) {
  return std::ranges::any_of(pod.claims, [](const Claim* claim) { return claim->allocation.has_value(); });
}

std::optional<Cost> Estimator::CostOn(const Node& node) const {
  ledger.Spend(4);
  Gap gap(ledger, pod, node);
  bool anything = false;
  if (node.leavers > 0) {
    anything = std::ranges::any_of(node.claims, [&](const Claim* claim) { return IsLeaving(*claim, now); });
    if (anything) gap.AssumeDevices();
    for (const Pod* other : node.pods) {
      if (!IsLeaving(*other, now)) continue;
      gap.Take(*other);
      anything = true;
    }
  }
  const Shortage shortage = ShortageOf(ledger, pod, node, gap);
  // Where the sums agree, it is a neighbour or a particular device that is in the way.
  const bool by_sums = gap.open();
  if (by_sums && !rules.MayRemoveAny(shortage)) return std::nullopt;
  const auto useful = [&](const Pod& other) {
    return (!by_sums || gap.IsNarrowedBy(other)) && rules.MayRemove(other, shortage);
  };
  Cost cost;
  for (const Candidate& candidate : CandidatesOn(rules, node, useful)) {
    if (gap.IsNarrowedBy(*candidate.pod)) cost += candidate.cost;
    gap.Take(*candidate.pod);
    anything = true;
  }
  return anything && !gap.open() ? std::optional(cost) : std::nullopt;
}

bool Estimator::HasAccelerators(const Node& node) const {
  int64_t accelerators = ledger.index().StateOf(node).free_accelerators + node.leaving_accelerators;
  for (const Pod* other : node.pods) {
    if (other->accelerators() > 0 && rules.CostOf(*other)) accelerators += AcceleratorsHeld(*other, ledger.names());
  }
  return accelerators >= LeastAccelerators(pod, ledger.names());
}

OfferHeap::OfferHeap(std::vector<Lead> leads) : leads_(std::move(leads)) { std::ranges::make_heap(leads_, WorseLead); }

void OfferHeap::Serve(const Asker& asker) {
  if (asker.queue != asker_.queue) failed_.clear();
  if (std::exchange(asker_, asker) == asker) return;
  for (const Offer& offer : std::exchange(offers_, {})) PassOver(offer);
  for (const Lead& lead : std::exchange(passed_over_, {})) {
    leads_.push_back(lead);
    std::ranges::push_heap(leads_, WorseLead);
  }
}

void OfferHeap::AddLead(const Lead& lead) {
  failed_.clear();
  leads_.push_back(lead);
  std::ranges::push_heap(leads_, WorseLead);
}

bool OfferHeap::WouldFail(QueueId queue, const Amounts& requests) const {
  return queue == asker_.queue && !failed_.empty() &&
         std::ranges::all_of(failed_, [&](const Amount& each) { return AmountOf(requests, each.key) >= each.value; });
}

bool OfferHeap::IsWorthALook(const Lead& lead, size_t nodes) const {
  if (offers_.empty()) return true;
  const Offer& best = offers_.front();
  if (offers_.size() >= EnoughOffers(nodes))
    return std::tie(lead.cost.protection, lead.cost.distance) < std::tie(best.cost.protection, best.cost.distance);
  return WorseLead({.cost = best.cost, .rank = best.node->rank}, lead);
}

const Offer* OfferHeap::Best(const Estimator& estimator) {
  const Terms& terms = estimator.terms;
  while (!leads_.empty() && IsWorthALook(leads_.front(), estimator.ledger.nodes().size())) {
    std::ranges::pop_heap(leads_, WorseLead);
    const Lead lead = leads_.back();
    Node* node = estimator.ledger.nodes()[lead.rank];
    leads_.pop_back();
    // Whatever is freed there is the reservation's.
    if (terms.ReservedOn(*node) != nullptr || terms.IsBooked(*node) ||
        (terms.excluded != nullptr && terms.excluded->Test(node->rank)))
      continue;
    if (const std::optional<Cost> cost = estimator.CostOn(*node)) {
      Push({.cost = *cost, .node = node, .least = std::min(lead.cost, *cost)});
    } else if (estimator.HasAccelerators(*node)) {
      passed_over_.push_back(lead);
    }
  }
  return offers_.empty() ? nullptr : &offers_.front();
}

void OfferHeap::Pop() {
  std::ranges::pop_heap(offers_, WorseOffer);
  offers_.pop_back();
}

void OfferHeap::Push(const Offer& offer) {
  offers_.push_back(offer);
  std::ranges::push_heap(offers_, WorseOffer);
}

}  // namespace berth::core
