#include "core/placement/domain_gauge.h"

#include <functional>
#include <tuple>
#include <utility>

#include "core/placement/eligibility.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

auto RoomIn(const DomainGauge::Reading& reading) { return std::pair(reading.pods, reading.free_accelerators); }

}  // namespace

DomainGauge::DomainGauge(Ledger& ledger, const Terms& terms, const Scope& scope)
    : ledger_(ledger), scope_(scope), shape_(*scope.yardstick->shape), measured_(ledger.nodes().size(), -1) {
  const FeasibleNodes& feasible = Survey(ledger, *shape_.key.feasible, terms.exclusive_accelerators);
  allowed_ = feasible.nodes;
  if (terms.within != nullptr) allowed_ &= *terms.within;
  roomy_ = ledger.index().WithAccelerators(LeastAccelerators(*scope.yardstick, ledger.names()));
  roomy_ &= allowed_;
  // Pods that share a claim need its devices only once.
  const auto own = [](const Claim* claim) { return claim->named_by.size() == 1 && !claim->allocation; };
  if (std::ranges::all_of(scope.yardstick->claims, own)) least_stock_ = feasible.least_stock;
}

int64_t DomainGauge::PodsOn(const Node& node, bool empty) const {
  Int128 pods = INT32_MAX;
  for (const auto& [key, value] : shape_.key.requests) {
    if (!node.Supplies(shape_, key)) continue;
    const Quantity room = empty ? node.allocatable[key] : node.Free(key);
    if (room < value) return 0;
    if (pods > 1) pods = std::min(pods, room.nanos() / value.nanos());
  }
  if (least_stock_ == 0) return static_cast<int64_t>(pods);
  const devices::NodeStock stock = ledger_.inventory().Stock(node.id);
  return std::clamp<int64_t>((empty ? stock.total : stock.free) / least_stock_, 0, static_cast<int64_t>(pods));
}

DomainGauge::Reading DomainGauge::Read(const Domain& domain, const Bitset& among) {
  Reading reading{.domain = &domain};
  const NodeIndex& index = ledger_.index();
  const Bitset& nodes = domain.nodes;
  for (size_t rank = nodes.NextShared(among, 0); rank != Bitset::kEnd; rank = nodes.NextShared(among, rank + 1)) {
    const Node& node = *ledger_.nodes()[rank];
    if (measured_[rank] < 0) measured_[rank] = static_cast<int32_t>(PodsOn(node, false));
    reading.pods += measured_[rank];
    if (measured_[rank] == 0) continue;
    const NodeState& state = index.StateOf(node);
    reading.free_accelerators += state.free_accelerators;
    if (!state.accelerated) reading.plain_pods += measured_[rank];
  }
  return reading;
}

std::vector<DomainGauge::Reading> DomainGauge::Rank() {
  std::vector<Reading> readings;
  for (const Domain* domain : scope_.Choices()) {
    if (domain->nodes.NextShared(allowed_, 0) != Bitset::kEnd) readings.push_back(Read(*domain, roomy_));
  }
  std::ranges::stable_sort(readings, {}, [&](const Reading& each) {
    const int64_t sign = each.pods >= scope_.wanted ? 1 : -1;
    const bool strays = scope_.yardstick->accelerators() == 0 && each.plain_pods < std::min(each.pods, scope_.wanted);
    return std::tuple(each.domain->tier, sign < 0, strays, sign * each.pods, sign * each.free_accelerators);
  });
  return readings;
}

int64_t DomainGauge::Capacity(const Domain& domain, const Bitset& emptied) const {
  int64_t pods = 0;
  const Bitset& nodes = domain.nodes;
  for (size_t rank = nodes.NextShared(allowed_, 0); rank != Bitset::kEnd; rank = nodes.NextShared(allowed_, rank + 1)) {
    if (emptied.Test(rank) || roomy_.Test(rank)) pods += PodsOn(*ledger_.nodes()[rank], emptied.Test(rank));
  }
  return pods;
}

Bitset DomainGauge::Unsuited(const Bitset& nodes) const {
  Bitset unsuited;
  for (size_t rank = nodes.Next(0); rank != Bitset::kEnd; rank = nodes.Next(rank + 1)) {
    if (!roomy_.Test(rank) || PodsOn(*ledger_.nodes()[rank], false) == 0) unsuited.Set(rank);
  }
  return unsuited;
}

// Takes the parts that the scope is in already, then the roomiest, and for the last pods the tightest that holds them.
Bitset DomainGauge::Cover(int32_t tier, const Bitset& nodes, int64_t pods) {
  Bitset usable = nodes;
  usable &= allowed_;
  std::vector<Reading> parts;
  for (const Domain* domain : scope_.fabric->Below(tier, usable)) parts.push_back(Read(*domain, usable));
  std::ranges::stable_sort(parts, std::greater(), RoomIn);
  const auto anchored = [&](const Reading& part) {
    return std::ranges::any_of(scope_.anchors, [&](size_t rank) { return part.domain->nodes.Test(rank); });
  };
  const auto others = std::ranges::stable_partition(parts, anchored).begin();
  Bitset cover;
  for (auto part = parts.begin(); part != parts.end(); ++part) {
    if (part->pods < pods) {
      cover |= part->domain->nodes;
      pods -= part->pods;
      continue;
    }
    const Reading* last = &*part;
    for (auto later = part; part >= others && later != parts.end() && later->pods >= pods; ++later) {
      if (RoomIn(*later) < RoomIn(*last)) last = &*later;
    }
    Bitset inside = last->domain->nodes;
    inside &= nodes;
    cover |= Cover(last->domain->tier, inside, pods);
    cover &= nodes;
    return cover;
  }
  return nodes;
}

}  // namespace berth::core
