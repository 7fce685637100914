#include "model/devices/packing.h"

#include <algorithm>
#include <functional>

namespace berth::devices {
namespace {

struct RankedPartition {
  const Partition* partition = nullptr;
  double worth = 0;
  // The fractions of their counters that its draws take, summed.
  double bulk = 0;
};

Quantity PackInOrder(std::span<const RankedPartition> order, std::span<const Counter> counters) {
  std::vector<Quantity> drawn(counters.size());
  const auto fits = [&](const CounterDraw& draw) {
    return drawn[draw.counter] + draw.amount <= counters[draw.counter].size;
  };
  Quantity worth;
  for (const RankedPartition& next : order) {
    if (!std::ranges::all_of(*next.partition->draws, fits)) continue;
    for (const CounterDraw& draw : *next.partition->draws) drawn[draw.counter] += draw.amount;
    worth += next.partition->worth;
  }
  return worth;
}

}  // namespace

Quantity BestPacking(std::span<const Partition> partitions, std::span<const Counter> counters) {
  const auto roughly = [](Quantity amount) { return std::max(static_cast<double>(amount.Value()), 1.0); };
  std::vector<RankedPartition> order;
  order.reserve(partitions.size());
  for (const Partition& partition : partitions) {
    double bulk = 0;
    for (const CounterDraw& draw : *partition.draws)
      bulk += roughly(draw.amount) / roughly(counters[draw.counter].size);
    order.push_back({.partition = &partition, .worth = roughly(partition.worth), .bulk = bulk});
  }
  using Rank = double (*)(const RankedPartition&);
  const Rank smallest = [](const RankedPartition& each) { return each.bulk; };
  const Rank worthiest = [](const RankedPartition& each) { return -each.worth; };
  const Rank densest = [](const RankedPartition& each) { return each.bulk / each.worth; };
  Quantity best;
  for (const Rank rank : {smallest, worthiest, densest}) {
    std::ranges::stable_sort(order, std::less(), rank);
    best = std::max(best, PackInOrder(order, counters));
  }
  return best;
}

}  // namespace berth::devices
