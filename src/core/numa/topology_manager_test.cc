#include "core/numa/topology_manager.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <random>

namespace berth::core {
namespace {

using workload::Amounts;
using workload::kCpu;
using workload::kMemory;
using workload::ResourceId;

constexpr ResourceId kDevice{3};

Amounts AmountsOf(int64_t cpus, int64_t devices, int64_t memory = 0) {
  workload::Totals totals;
  totals.at(kCpu) = Quantity::Units(cpus);
  totals.at(kMemory) = Quantity::Units(memory);
  totals.at(kDevice) = Quantity::Units(devices);
  return totals.Entries();
}

ByZone ZonesOf(const std::vector<Amounts>& amounts) {
  ByZone zones(amounts.size());
  for (size_t i = 0; i < amounts.size(); ++i) zones[i].Add(amounts[i]);
  return zones;
}

NumaLayout TwoSockets(bool single_zone) {
  return {.single_zone = single_zone,
          .totals = ZonesOf({AmountsOf(32, 4, 100), AmountsOf(32, 4, 100)}),
          .pinned = {kCpu, kMemory, kDevice},
          .memory = {kMemory}};
}

// 0 if it is rejected.
ZoneMask ZonesGiven(const NumaLayout& layout, const NumaRoom& room, std::vector<NumaAsk::Container> containers) {
  ZoneMask zones = 0;
  for (const auto& share : Admit(layout, room, {std::move(containers)}).value_or(ZoneUse()).shares) {
    zones |= ZoneMask{1} << share.zone;
  }
  return zones;
}

TEST(TopologyManager, RestrictedWantsEqualWidths) {
  const NumaLayout layout = TwoSockets(false);
  const NumaRoom empty{.free = layout.totals};
  EXPECT_EQ(ZonesGiven(layout, empty, {{.amounts = AmountsOf(8, 8)}}), 0);
  EXPECT_EQ(ZonesGiven(layout, empty, {{.amounts = AmountsOf(40, 8)}}), 0b11);
  EXPECT_EQ(ZonesGiven(layout, empty, {{.amounts = AmountsOf(40, 8, 50)}}), 0);
  EXPECT_EQ(ZonesGiven(layout, empty, {{.amounts = AmountsOf(40, 8, 150)}}), 0b11);
}

TEST(TopologyManager, MemoryOfOneZoneKeepsItOutOfWiderSets) {
  const NumaLayout layout = TwoSockets(false);
  EXPECT_EQ(ZonesGiven(layout, {.free = layout.totals, .memory_sets = {0b01}}, {{.amounts = AmountsOf(0, 0, 150)}}), 0);
  EXPECT_EQ(ZonesGiven(layout, {.free = layout.totals, .memory_sets = {0b11}}, {{.amounts = AmountsOf(0, 0, 10)}}), 0);
  EXPECT_EQ(ZonesGiven(layout, {.free = layout.totals, .memory_sets = {0b11}}, {{.amounts = AmountsOf(4, 0)}}), 0b01);
}

TEST(TopologyManager, AnInitContainerTiesThePodUnlessTheScopeIsThePod) {
  NumaLayout layout = TwoSockets(true);
  const NumaRoom room{.free = ZonesOf({AmountsOf(6, 4), AmountsOf(32, 4)})};
  const NumaAsk::Container main{.amounts = AmountsOf(26, 0)};
  EXPECT_EQ(ZonesGiven(layout, room, {{.init = true, .amounts = AmountsOf(1, 0)}, main}), 0);
  EXPECT_EQ(ZonesGiven(layout, room, {{.amounts = AmountsOf(1, 0)}, main}), 0b11)
      << "a sidecar leaves nothing to reuse";
  EXPECT_EQ(ZonesGiven(layout, room, {{.init = true, .amounts = AmountsOf(30, 0)}, main}), 0b10);
  layout.pod_scope = true;
  EXPECT_EQ(ZonesGiven(layout, room, {{.init = true, .amounts = AmountsOf(1, 0)}, main}), 0b10);
  EXPECT_EQ(ZonesGiven(layout, room, {{.amounts = AmountsOf(7, 0)}, main}), 0);
}

Quantity SumIn(const ByZone& amounts, ZoneMask set, ResourceId key) {
  Quantity sum;
  for (size_t zone = 0; zone < amounts.size(); ++zone) sum += (set >> zone & 1) != 0 ? amounts[zone][key] : Quantity();
  return sum;
}

// The long way: every resource's preferred hints, and the best mask that is among them all.
ZoneMask ByHints(const NumaLayout& layout, const ByZone& free, const Amounts& asked) {
  const ZoneMask end = ZoneMask{1} << free.size();
  std::vector<size_t> votes(end);
  for (const auto& [key, value] : asked) {
    int narrowest = static_cast<int>(free.size());
    for (ZoneMask set = 1; set < end; ++set) {
      if (SumIn(layout.totals, set, key) >= value) narrowest = std::min(narrowest, std::popcount(set));
    }
    for (ZoneMask set = 1; set < end; ++set) {
      if (SumIn(free, set, key) >= value && std::popcount(set) == narrowest) ++votes[set];
    }
  }
  for (ZoneMask set = 1; set < end; ++set) {
    if (votes[set] == asked.size() && (!layout.single_zone || std::has_single_bit(set))) return set;
  }
  return 0;
}

TEST(TopologyManager, AgreesWithMergingHints) {
  int admitted = 0;
  for (uint32_t seed = 0; seed < 3000; ++seed) {
    std::mt19937 random(seed);
    const auto upto = [&](int64_t most) { return static_cast<int64_t>(random() % (most + 1)); };
    std::vector<Amounts> totals;
    std::vector<Amounts> free;
    for (int64_t zones = 1 + upto(4); zones > 0; --zones) {
      const int64_t devices = upto(3);
      totals.push_back(AmountsOf(8, devices));
      free.push_back(AmountsOf(8 - upto(4), devices - upto(devices / 2)));
    }
    const NumaLayout layout{.single_zone = seed % 3 == 0, .totals = ZonesOf(totals), .pinned = {kCpu, kDevice}};
    const Amounts asked = AmountsOf(1 + upto(14), upto(4));
    const ZoneMask expected = ByHints(layout, ZonesOf(free), asked);
    EXPECT_EQ(ZonesGiven(layout, {.free = ZonesOf(free)}, {{.amounts = asked}}), expected) << "seed " << seed;
    admitted += expected != 0 ? 1 : 0;
  }
  EXPECT_GT(admitted, 300);
}

}  // namespace
}  // namespace berth::core
