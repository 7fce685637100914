#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "model/devices/test_world.h"

namespace berth::devices::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ConstraintKind = api::DeviceConstraint::Kind;

const std::string kNic = "nic.example.com";
const std::string kTpu = "tpu.example.com";

std::vector<api::Device> Gpus(int count, int per_numa = 4) {
  std::vector<api::Device> devices;
  devices.reserve(count);
  for (int i = 0; i < count; ++i) {
    devices.push_back(
        {.name = fmt::format("gpu{}", i),
         .attributes = {{"uuid", fmt::format("GPU-{}", i)}, {"host.example.com/numa", int64_t{i / per_numa}}},
         .capacity = {{"memory", MakeCapacity("80Gi")}}});
  }
  return devices;
}

std::vector<api::Device> SharedNics(int count) {
  api::DeviceCapacity bandwidth = MakeCapacity("100G");
  bandwidth.policy.push_back(
      {.default_value = Amount("10G"), .valid_range = {{.min = Amount("10G"), .step = Amount("10G")}}});
  std::vector<api::Device> devices;
  devices.reserve(count);
  for (int i = 0; i < count; ++i) {
    devices.push_back({.name = fmt::format("nic{}", i),
                       .attributes = {{"host.example.com/numa", int64_t{i}}},
                       .capacity = {{"bandwidth", bandwidth}},
                       .allow_multiple_allocations = true});
  }
  return devices;
}

// Each GPU has four cores, and is offered as partitions of 1, 2 and 4 of them, listed by size.
api::ResourceSlice PartitionedGpus(int count) {
  api::ResourceSlice slice = MakeSlice(kGpu, "n0", {});
  for (const int64_t size : {1, 2, 4}) {
    for (int64_t start = 0; start < 4; start += size) {
      for (int gpu = 0; gpu < count; ++gpu) {
        api::CounterSet set{.name = fmt::format("gpu{}", gpu)};
        for (int64_t core = start; core < start + size; ++core) set.counters[fmt::format("core{}", core)] = Amount("1");
        slice.spec.devices.push_back({.name = fmt::format("gpu{}-{}at{}", gpu, size, start),
                                      .attributes = {{"cores", size}},
                                      .consumes = {set}});
        if (size == 4) slice.spec.shared_counters.push_back(set);
      }
    }
  }
  return slice;
}

api::DeviceAsk Partitions(int cores, int64_t count) {
  return {.device_class = kGpu,
          .selectors = {fmt::format("device.attributes['gpu.example.com'].cores == {}", cores)},
          .count = count};
}

api::DeviceAsk Bandwidth(std::string_view amount) {
  return {.device_class = kNic, .capacity = {{"bandwidth", Amount(amount)}}};
}

api::ClaimSpec ClaimOf(const std::vector<api::DeviceAsk>& asks, std::vector<api::DeviceConstraint> constraints = {}) {
  api::ClaimSpec claim{.constraints = std::move(constraints)};
  for (const api::DeviceAsk& ask : asks)
    claim.requests.push_back(Exactly(fmt::format("r{}", claim.requests.size()), ask));
  return claim;
}

const api::DeviceConstraint kSameNuma{.kind = ConstraintKind::kMatch, .attribute = "host.example.com/numa"};
const api::DeviceConstraint kOtherNuma{.kind = ConstraintKind::kDistinct, .attribute = "host.example.com/numa"};

std::string Listing(const api::ResourceList& list) {
  std::string text;
  for (const auto& [key, amount] : list)
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", key, amount.ToString());
  return text;
}

class InventoryTest : public ::testing::Test {
 protected:
  InventoryTest() {
    inventory_.PutNode(kNode, MakeNode("n0"));
    for (const std::string& name : {kGpu, kNic, kTpu}) Put(MakeClass(name));
  }

  template <typename Object>
  void Put(Object object) {
    inventory_.Put(std::move(object));
    inventory_.Settle();
  }

  // The devices that the claim gets, or why it gets none.
  std::string Try(const api::ClaimSpec& claim, const SearchOptions& options = {}, NodeId node = kNode) {
    const auto outcome = AllocateSpecs(inventory_, {claim}, options, node);
    if (!outcome) {
      constexpr std::array kPrefixes = {"", "quota: ", "budget: ", "node error: ", "claim error: "};
      return kPrefixes.at(static_cast<size_t>(outcome.error().kind)) + outcome.error().text;
    }
    last_ = outcome->allocations[0];
    std::string names;
    for (const api::DeviceResult& result : last_.results) names += (names.empty() ? "" : " ") + result.device;
    return names;
  }

  std::string Take(const api::ClaimSpec& claim, NodeId node = kNode) {
    last_ = {};
    std::string names = Try(claim, {}, node);
    inventory_.Take(last_);
    return names;
  }

  Inventory inventory_;
  api::Allocation last_;
};

TEST_F(InventoryTest, AlignsGpusWithANicOfAnotherDriver) {
  Put(MakeSlice(kGpu, "n0", Gpus(8)));
  Put(MakeSlice(kNic, "n0", SharedNics(2)));
  EXPECT_EQ(Take(ClaimOf({Bandwidth("95G")})), "nic0");
  EXPECT_EQ(Try(ClaimOf({{.device_class = kGpu, .count = 2}, Bandwidth("25G")}, {kSameNuma})), "gpu4 gpu5 nic1");
  EXPECT_EQ(Listing(last_.results[2].consumed), "bandwidth=30G");
  EXPECT_THAT(last_.results[2].share_id,
              ::testing::MatchesRegex("[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"));
}

TEST_F(InventoryTest, AllThatBreaksAConstraintRulesOutTheNodeOnlyInTheFirstRequest) {
  Put(MakeSlice(kGpu, "n0", Gpus(8)));
  const api::DeviceAsk one{.name = "one", .device_class = kGpu};
  api::ClaimSpec first = ClaimOf({{.name = "all", .device_class = kGpu, .mode = "All"}}, {kSameNuma});
  first.requests[0].alternatives.push_back(one);
  api::ClaimSpec second = ClaimOf({{.device_class = kGpu}, {.device_class = kGpu, .mode = "All"}}, {kSameNuma});
  const auto broken = ::testing::ContainsRegex("^node error: .* asks for all devices, but they do not have the same");
  EXPECT_THAT(Try(first), broken);
  EXPECT_THAT(Try(second), broken);
  second.requests[1].alternatives = first.requests[0].alternatives;
  EXPECT_EQ(Try(second), "gpu0 gpu1");

  inventory_.Take({.results = {{.driver = kGpu, .pool = "n0", .device = "gpu7"}}});
  EXPECT_THAT(Try(first), broken);
  inventory_.Take({.results = {{.driver = kGpu, .pool = "n0", .device = "gpu0"}}});
  EXPECT_EQ(Try(first), "gpu1");
}

TEST_F(InventoryTest, PrefersTheFullestShareableDeviceThatFits) {
  Put(MakeSlice(kNic, "n0", SharedNics(3)));
  EXPECT_EQ(Take(ClaimOf({Bandwidth("50G")})), "nic0");
  EXPECT_EQ(Take(ClaimOf({Bandwidth("70G")})), "nic1");
  EXPECT_EQ(Try(ClaimOf({Bandwidth("30G")})), "nic1");
  EXPECT_EQ(Try(ClaimOf({Bandwidth("40G")})), "nic0");
  EXPECT_EQ(inventory_.Stock(kNode).free, 1800);
}

TEST_F(InventoryTest, PrefersTheParentAlreadyDrawnOn) {
  Put(PartitionedGpus(3));
  EXPECT_EQ(Try(ClaimOf({Partitions(1, 2), Partitions(2, 1)})), "gpu0-1at0 gpu0-1at1 gpu0-2at2");
  inventory_.Take({.results = {{.driver = kGpu, .pool = "n0", .device = "gpu2-1at0"}}});
  EXPECT_EQ(Take(ClaimOf({Partitions(2, 1)})), "gpu2-2at2");
  EXPECT_EQ(Take(ClaimOf({Partitions(4, 2)})), "gpu0-4at0 gpu1-4at0");
  EXPECT_THAT(Try(ClaimOf({Partitions(2, 1)})), HasSubstr("overlapping partitions are in use"));
}

TEST_F(InventoryTest, DevicesWithBindingConditionsComeLast) {
  std::vector<api::Device> devices = Gpus(2);
  devices[0].binding_conditions = {"Attached"};
  Put(MakeSlice(kGpu, "n0", devices));
  EXPECT_EQ(Try(ClaimOf({{.device_class = kGpu, .count = 2}})), "gpu1 gpu0");
  EXPECT_EQ(last_.results[1].binding_conditions, devices[0].binding_conditions);
}

TEST_F(InventoryTest, ATpuSliceThatSpansHostsExcludesItsChips) {
  const NodeId other(1);
  inventory_.PutNode(kNode, MakeNode("n0", {{"cube", "a"}}));
  inventory_.PutNode(other, MakeNode("n1", {{"cube", "a"}}));
  const auto tpu = [](std::string name, int64_t hosts, api::ResourceList counters, api::NodeReach reach) {
    return api::Device{.name = std::move(name),
                       .attributes = {{"hosts", hosts}},
                       .consumes = {{.name = "chips", .counters = std::move(counters)}},
                       .reach = std::move(reach)};
  };
  const api::ResourceList both = {{"n0", Amount("4")}, {"n1", Amount("4")}};
  api::ResourceSlice slice = MakeSlice(
      kTpu, "cube-a",
      {tpu("2x2-0", 1, {{"n0", Amount("4")}}, {.node_name = "n0"}),
       tpu("2x2-1", 1, {{"n1", Amount("4")}}, {.node_name = "n1"}), tpu("2x4", 2, both, ReachByLabel("cube", "a"))});
  slice.spec.reach = {};
  slice.spec.per_device_reach = true;
  slice.spec.shared_counters = {{.name = "chips", .counters = both}};
  Put(slice);
  EXPECT_TRUE(inventory_.HasSharedPools());
  EXPECT_EQ(inventory_.Stock(other).free, 1000);

  EXPECT_EQ(Take(ClaimOf({{.device_class = kTpu, .selectors = {"device.attributes['tpu.example.com'].hosts == 2"}}})),
            "2x4");
  EXPECT_TRUE(last_.node_selector == ReachByLabel("cube", "a").selector);
  EXPECT_EQ(inventory_.Stock(other).free, 0);
  EXPECT_THAT(Try(ClaimOf({{.device_class = kTpu}}), {}, other), HasSubstr("too few free"));
  inventory_.Release(last_);
  EXPECT_EQ(Try(ClaimOf({{.device_class = kTpu}}), {}, other), "2x2-1");
}

TEST_F(InventoryTest, CountingRefusesWithoutASingleStep) {
  const api::DeviceAsk one{.device_class = kGpu};
  const api::DeviceAsk many{.device_class = kGpu, .count = 31};
  const SearchOptions no_steps{.budget = 0};
  Put(MakeSlice(kGpu, "n0", Gpus(32, 30)));
  EXPECT_EQ(Try(ClaimOf({many}, {kSameNuma}), no_steps),
            "too few free devices with the same host.example.com/numa for request \"r0\"");
  EXPECT_EQ(Try(ClaimOf(std::vector(31, one), {kSameNuma}), no_steps),
            "too few free devices with the same host.example.com/numa for the requests together");
  EXPECT_THAT(Try(ClaimOf({one, one, one}, {kOtherNuma}), no_steps), HasSubstr("distinct values of"));

  Put(MakeSlice(kGpu, "n0", Gpus(31)));
  EXPECT_EQ(Try(ClaimOf({many, one}), no_steps), "too few free devices for the requests together");
  Put(MakeSlice(kNic, "n0", SharedNics(8)));
  EXPECT_THAT(Try(ClaimOf(std::vector(17, Bandwidth("40G"))), no_steps), HasSubstr("too little device capacity"));
  Put(PartitionedGpus(8));
  EXPECT_THAT(Try(ClaimOf({Partitions(1, 17), Partitions(2, 8)}), no_steps), HasSubstr("that do not overlap"));
  EXPECT_THAT(Try(ClaimOf({Partitions(1, 1), Partitions(4, 8)}), no_steps), HasSubstr("that do not overlap"));
}

TEST_F(InventoryTest, SymmetryRefusesWhatCountingCannot) {
  Put(MakeSlice(kGpu, "n0", Gpus(32, 16)));
  // Each pair of requests could share a NUMA node, but the chain of constraints puts all three on one.
  std::vector<api::DeviceConstraint> chain = {kSameNuma, kSameNuma};
  chain[0].requests = {"r0", "r1"};
  chain[1].requests = {"r1", "r2"};
  const api::ClaimSpec claim = ClaimOf(std::vector(3, api::DeviceAsk{.device_class = kGpu, .count = 8}), chain);
  EXPECT_THAT(Try(claim, {.budget = 500}), HasSubstr("too few free devices with the same"));
  EXPECT_THAT(Try(claim, {.budget = 3}), HasSubstr("budget: "));
}

TEST_F(InventoryTest, BacktracksOnQuotaAndBlamesItOnlyIfTheDevicesAreThere) {
  std::vector<api::Device> devices = Gpus(3);
  devices[2].capacity["memory"] = MakeCapacity("40Gi");
  Put(MakeSlice(kGpu, "n0", devices));
  const api::ResourceList quota = {{"cpu", Amount("0")}, {"memory.deviceclass/" + kGpu, Amount("120Gi")}};
  EXPECT_EQ(Try(ClaimOf({{.device_class = kGpu, .count = 2}}), {.quota = &quota}), "gpu0 gpu2");
  EXPECT_EQ(Try(ClaimOf({{.device_class = kGpu, .mode = "All"}}), {.quota = &quota}),
            "quota: memory.deviceclass/gpu.example.com");
  EXPECT_EQ(Try(ClaimOf({{.device_class = kGpu, .count = 4}}), {.quota = &quota}),
            "too few devices of class gpu.example.com for request \"r0\"");
  EXPECT_EQ(Try(ClaimOf({{.device_class = kGpu, .mode = "All", .admin_access = true}}), {.quota = &quota}),
            "gpu0 gpu1 gpu2");
}

TEST_F(InventoryTest, ChargesEveryClassThatSelectsTheDevice) {
  std::vector<api::Device> devices = Gpus(2);
  for (api::Device& device : devices) device.capacity["gpu.example.com/cores"] = MakeCapacity("7");
  Put(MakeSlice(kGpu, "n0", devices));
  Put(MakeSlice(kNic, "n0", SharedNics(1)));
  Put(MakeClass("first", "device.attributes['gpu.example.com'].uuid == 'GPU-0'"));
  const api::ClaimSpec claim = ClaimOf({{.device_class = kGpu, .count = 2}, Bandwidth("15G")});
  const DemandPtr demand = inventory_.Compile(claim);
  ASSERT_EQ(Take(claim), "gpu0 gpu1 nic0");
  EXPECT_EQ(Listing(inventory_.Charges(*demand, last_)),
            "bandwidth.deviceclass/nic.example.com=20G cores.deviceclass/first=7 cores.deviceclass/gpu.example.com=14 "
            "deviceclass/first=1 deviceclass/gpu.example.com=2 deviceclass/nic.example.com=1 "
            "memory.deviceclass/first=80Gi memory.deviceclass/gpu.example.com=160Gi");
  EXPECT_EQ(Listing(inventory_.NominalCharges(*demand)),
            "bandwidth.deviceclass/nic.example.com=15G deviceclass/gpu.example.com=2 deviceclass/nic.example.com=1");

  inventory_.RemoveSlice("n0-" + kGpu);
  inventory_.Settle();
  EXPECT_EQ(Listing(inventory_.Totals()),
            "bandwidth.deviceclass/nic.example.com=100G deviceclass/first=0 deviceclass/gpu.example.com=0 "
            "deviceclass/tpu.example.com=0");
  EXPECT_EQ(inventory_.Charges(*demand, last_).at("deviceclass/" + kGpu).Value(), 2);
}

TEST_F(InventoryTest, ChargesTheResourceThatASelectingClassServesOnce) {
  Put(MakeSlice(kGpu, "n0", Gpus(4)));
  Put(MakeClass("some", "device.attributes['gpu.example.com'].uuid != 'GPU-3'"));
  for (const std::string& name : {kGpu, std::string("twin")}) {
    api::DeviceClass serving = MakeClass(name, "true");
    serving.extended_resource_name = "example.com/gpu";
    Put(serving);
  }
  EXPECT_TRUE(inventory_.TakeNominalChange());
  EXPECT_FALSE(inventory_.TakeNominalChange());
  const api::ClaimSpec claim = ClaimOf({{.device_class = "some", .count = 2}});
  const api::ResourceList quota = {{"example.com/gpu", Amount("1")}};
  EXPECT_EQ(Try(claim, {.quota = &quota}), "quota: example.com/gpu");
  ASSERT_EQ(Take(claim), "gpu0 gpu1");
  EXPECT_EQ(inventory_.Charges(*inventory_.Compile(claim), last_).at("example.com/gpu").Value(), 2);
  EXPECT_EQ(Listing(inventory_.NominalCharges(*inventory_.Compile(claim))),
            "deviceclass/gpu.example.com=2 deviceclass/some=2 deviceclass/twin=2 example.com/gpu=2");
  EXPECT_EQ(Listing(inventory_.NominalCharges(*inventory_.Compile(ClaimOf({{.device_class = "twin"}})))),
            "deviceclass/gpu.example.com=1 deviceclass/twin=1 example.com/gpu=1");
}

TEST_F(InventoryTest, APartitionInUseKeepsItsCountersWhenItIsUnpublished) {
  api::ResourceSlice slice = PartitionedGpus(1);
  Put(slice);
  ASSERT_EQ(Take(ClaimOf({Partitions(2, 1)})), "gpu0-2at0");
  const api::Allocation held = last_;
  std::erase_if(slice.spec.devices, [](const api::Device& device) { return device.name == "gpu0-2at0"; });
  // The driver restarts, and comes back without it.
  inventory_.RemoveSlice(slice.meta.name);
  inventory_.Settle();
  Put(slice);
  EXPECT_THAT(Try(ClaimOf({Partitions(4, 1)})), HasSubstr("overlapping partitions are in use"));
  EXPECT_EQ(Try(ClaimOf({Partitions(1, 2)})), "gpu0-1at2 gpu0-1at3");

  inventory_.Release(held);
  ASSERT_EQ(Take(ClaimOf({Partitions(4, 1)})), "gpu0-4at0");
  inventory_.Take(held);
  EXPECT_TRUE(inventory_.Overbooked(held)) << "a trial that is undone forgets nothing";
}

TEST_F(InventoryTest, APartitionThatWasNeverSeenClosesTheCountersThatItMayDraw) {
  api::ResourceSlice slice = PartitionedGpus(2);
  for (api::Device& device : slice.spec.devices) {
    if (device.name.ends_with("-4at0")) device.name.resize(4);
  }
  Put(slice);
  const auto holding = [](const std::string& name) {
    return api::Allocation{.results = {{.driver = kGpu, .pool = "n0", .device = name}}};
  };
  inventory_.Take(holding("gpu0-3at0"));
  EXPECT_EQ(Try(ClaimOf({Partitions(4, 1)})), "gpu1");
  EXPECT_FALSE(inventory_.Overbooked(holding("gpu0-3at0")));
  inventory_.Take(holding("mig-7"));
  EXPECT_THAT(Try(ClaimOf({Partitions(1, 1)})), HasSubstr("overlapping partitions are in use"));
  for (const char* name : {"gpu0-3at0", "mig-7"}) inventory_.Release(holding(name));
  EXPECT_TRUE(inventory_.Settle());
  EXPECT_EQ(Try(ClaimOf({Partitions(4, 2)})), "gpu0 gpu1");
}

class FleetTest : public InventoryTest {
 protected:
  static inline const std::string kUuid = "device.attributes['gpu.example.com'].uuid";

  void AddNodes(size_t count) {
    nodes_ = count;
    for (size_t i = 0; i < count; ++i) {
      const std::string name = fmt::format("n{}", i);
      std::vector<api::Device> devices = Gpus(8);
      for (api::Device& device : devices) {
        device.attributes["uuid"] = fmt::format("GPU-0123abcd-0123-abcd-0123-{:06}-{}", i, device.name);
      }
      inventory_.PutNode(NodeId(i), MakeNode(name));
      inventory_.Put(MakeSlice(kGpu, name, std::move(devices)));
    }
    inventory_.Settle();
  }

  DemandPtr Selecting(api::DeviceSelectors selectors) {
    return inventory_.Compile(ClaimOf({{.device_class = kGpu, .selectors = std::move(selectors)}}));
  }

  size_t NodesThatMayFit(const Demand& demand) {
    size_t count = 0;
    for (size_t i = 0; i < nodes_; ++i) count += inventory_.NeverFits(demand, NodeId(i)) ? 0 : 1;
    return count;
  }

  size_t nodes_ = 0;
};

TEST_F(FleetTest, TheWorkOnOneClaimsSelectorsIsBounded) {
  AddNodes(200);
  const std::string loops = "lists.range(30).all(a, lists.range(30).all(b, a + b >= 0))";
  api::DeviceSelectors many;
  for (int i = 0; i < 400; ++i) many.emplace_back(fmt::format("!{}.endsWith('x{}')", kUuid, i));
  many.emplace_back("false");
  for (const api::DeviceSelectors& selectors : {api::DeviceSelectors{loops + " && " + kUuid + ".size() == 0"}, many}) {
    const uint64_t before = inventory_.steps();
    const DemandPtr demand = Selecting(selectors);
    NodesThatMayFit(*demand);
    EXPECT_THAT(inventory_.steps() - before, AllOf(::testing::Gt(2'000'000), ::testing::Lt(2'200'000)));
    inventory_.Settle();
    EXPECT_THAT(inventory_.Problem(*demand).value_or(""), HasSubstr("selectors are too costly"));
    EXPECT_THAT(Try(SpecOf(*demand)), HasSubstr("claim error: its selectors are too costly"));
  }
  // To this one, all UUIDs but one are alike.
  const DemandPtr once = Selecting({loops + " && " + kUuid + " == 'GPU-0123abcd-0123-abcd-0123-000007-gpu1'"});
  EXPECT_EQ(NodesThatMayFit(*once), 1);
  EXPECT_EQ(inventory_.Problem(*once), std::nullopt);
}

TEST_F(FleetTest, OrdinarySelectorsReadTheUuidsOfTheLargestCluster) {
  AddNodes(25'000);
  std::string listed = "'GPU-0123abcd-0123-abcd-0123-024999-gpu7'";
  for (int i = 0; i < 100; ++i) listed += fmt::format(", 'GPU-0123abcd-0123-abcd-0123-gone-{}'", i);
  for (const std::string& test :
       {" in [" + listed + "]", std::string(".endsWith('024999-gpu7')"), std::string(".matches('-024999-gpu[67]$')")}) {
    const DemandPtr demand = Selecting({kUuid + test});
    EXPECT_EQ(NodesThatMayFit(*demand), 1) << test;
    EXPECT_EQ(inventory_.Problem(*demand), std::nullopt) << test;
  }
}

TEST_F(FleetTest, ClaimsThatSingleOutDevicesBroadenAlike) {
  AddNodes(4);
  const std::array sample = {NodeId(0), NodeId(1), NodeId(2), NodeId(3)};
  const std::string numa = "device.attributes['host.example.com'].numa == 0";
  EXPECT_EQ(inventory_.Broaden(Selecting({kUuid + " != 'a'", numa}), sample, {}), Selecting({numa}));
  EXPECT_EQ(inventory_.Broaden(Selecting({numa}), sample, {}), Selecting({numa}));
}

TEST_F(InventoryTest, TotalsCountThePartitionsThatFitTogether) {
  api::ResourceSlice slice = PartitionedGpus(2);
  // Only a whole GPU has all of the memory.
  for (api::Device& device : slice.spec.devices) {
    device.capacity["memory"] = MakeCapacity(device.consumes[0].counters.size() == 4 ? "80Gi" : "10Gi");
  }
  EXPECT_EQ(inventory_.Totals().at("deviceclass/" + kGpu).Value(), 0);
  Put(slice);
  EXPECT_EQ(inventory_.Totals().at("deviceclass/" + kGpu).Value(), 8);
  EXPECT_EQ(inventory_.Totals().at("memory.deviceclass/" + kGpu), Amount("160Gi"));
  slice.spec.devices.back().taints = {{.key = "ecc", .effect = "NoSchedule"}};
  Put(slice);
  EXPECT_EQ(inventory_.Totals().at("memory.deviceclass/" + kGpu), Amount("120Gi"));
  inventory_.RemoveSlice(slice.meta.name);
  inventory_.Settle();
  EXPECT_EQ(inventory_.Totals().at("deviceclass/" + kGpu).Value(), 0);
}

TEST_F(InventoryTest, TotalsLeaveOutTaintedDevices) {
  std::vector<api::Device> devices = Gpus(4);
  devices[0].taints = {{.key = "ecc", .effect = "NoSchedule"}};
  devices[1].taints = {{.key = "warm", .effect = "None"}};
  Put(MakeSlice(kGpu, "n0", devices));
  EXPECT_EQ(inventory_.Totals().at("deviceclass/" + kGpu).Value(), 3);
  api::DeviceTaintRule rule{.meta = {.name = "drain"}, .taint = {.key = "drain", .effect = "NoExecute"}};
  rule.selector = api::DeviceTaintRule::Selector{.device = "gpu3"};
  inventory_.Put(rule);
  inventory_.Settle();
  EXPECT_EQ(inventory_.Totals().at("deviceclass/" + kGpu).Value(), 2);
  inventory_.RemoveTaintRule("drain");
  inventory_.Settle();
  EXPECT_EQ(inventory_.Totals().at("deviceclass/" + kGpu).Value(), 3);
}

TEST_F(InventoryTest, ACapacityInTheDomainOfTheClassIsChargedBare) {
  Put(MakeSlice(kGpu, "n0", {{.name = "gpu0", .capacity = {{"fast/memory", MakeCapacity("8")}}}}));
  Put(MakeClass("fast", "true"));
  const api::ClaimSpec claim = ClaimOf({{.device_class = "fast"}});
  const api::ResourceList quota = {{"memory.deviceclass/fast", Amount("7")}};
  EXPECT_THAT(Try(claim, {.quota = &quota}), HasSubstr("memory.deviceclass/fast"));
  ASSERT_EQ(Take(claim), "gpu0");
  EXPECT_EQ(inventory_.Charges(*inventory_.Compile(claim), last_).at("memory.deviceclass/fast").Value(), 8);
  EXPECT_EQ(inventory_.Totals().at("memory.deviceclass/fast").Value(), 8);
}

TEST_F(InventoryTest, SaysWhichHurdleTheDevicesFellAt) {
  std::vector<api::Device> devices = Gpus(2);
  devices[1].taints = {{.key = "ecc", .effect = "NoSchedule"}};
  Put(MakeSlice(kGpu, "n0", devices));
  const std::vector<std::pair<api::ClaimSpec, std::string>> cases = {
      {ClaimOf({{.device_class = kTpu}}), "no devices of class tpu.example.com"},
      {ClaimOf({{.device_class = kGpu, .selectors = {"false"}}}),
       "no devices of class gpu.example.com match the selector"},
      {ClaimOf({{.device_class = kGpu, .capacity = {{"memory", Amount("96Gi")}}}}), "asks for (memory=96Gi)"},
      {ClaimOf({{.device_class = kGpu, .count = 2}}), "have a taint that request \"r0\" does not tolerate"},
      {ClaimOf({{.device_class = kGpu}}, {{.kind = ConstraintKind::kMatch, .attribute = "a/b"}}), "lack attribute a/b"},
  };
  for (const auto& [claim, text] : cases) {
    EXPECT_THAT(Try(claim), HasSubstr(text));
    EXPECT_EQ(inventory_.NeverFits(*inventory_.Compile(claim), kNode), Try(claim));
  }
  const api::ClaimSpec one = ClaimOf({{.device_class = kGpu}});
  Take(one);
  EXPECT_EQ(Try(one), "too few free devices of class gpu.example.com for request \"r0\"");
  EXPECT_EQ(inventory_.NeverFits(*inventory_.Compile(one), kNode), std::nullopt);
}

TEST_F(InventoryTest, ReportsWhatIsWrongWithAClaim) {
  Put(MakeSlice(kGpu, "n0", Gpus(1)));
  const std::string expression = "device.attributes['gpu.example.com'].modle == 'H100'";
  const api::ClaimSpec failing = ClaimOf({{.device_class = kGpu, .selectors = {expression}}});
  EXPECT_THAT(Try(failing), AllOf(HasSubstr("claim error: "), HasSubstr(expression), HasSubstr("no such key")));
  EXPECT_EQ(inventory_.NeverFits(*inventory_.Compile(failing), kNode), std::nullopt);

  const std::vector<std::pair<api::DeviceAsk, std::string>> cases = {
      {{.device_class = "fpga"}, "device class fpga does not exist"},
      {{.device_class = kGpu, .selectors = {"1 +"}}, "selector `1 +` does not compile"},
      {{.device_class = kGpu, .selectors = {std::nullopt}}, "no CEL expression"},
      {{.device_class = kGpu, .mode = "Some"}, "allocation mode \"Some\" is unknown"},
      {{.device_class = kGpu, .count = 0}, "must be at least 1"},
      {{.device_class = kGpu, .count = 33}, "at most 32"},
      {{.device_class = kGpu, .capacity = {{"memory", Amount("-1")}}}, "negative amount of memory"},
  };
  for (const auto& [ask, text] : cases) {
    EXPECT_THAT(inventory_.Problem(*inventory_.Compile(ClaimOf({ask}))).value_or(""), HasSubstr(text));
    EXPECT_THAT(Try(ClaimOf({ask})), AllOf(HasSubstr("claim error: "), HasSubstr(text)));
  }
}

TEST_F(InventoryTest, TaintRulesComeAndGo) {
  Put(MakeSlice(kGpu, "n0", Gpus(2)));
  const api::ClaimSpec one = ClaimOf({{.device_class = kGpu}});
  api::DeviceTaintRule rule{.meta = {.name = "drain"}, .taint = {.key = "drain", .effect = "NoExecute"}};
  Put(rule);
  EXPECT_EQ(Try(one), "gpu0") << "an absent selector matches nothing";
  rule.selector = {.device_class = kGpu, .selectors = {"device.attributes['gpu.example.com'].uuid == 'GPU-0'"}};
  Put(rule);
  EXPECT_EQ(Try(one), "gpu1");
  EXPECT_EQ(Try(ClaimOf({{.device_class = kGpu, .tolerations = {{.key = "drain", .op = "Exists"}}}})), "gpu0");
  rule.selector.emplace();
  Put(rule);
  EXPECT_THAT(Try(one), HasSubstr("have a taint"));
  inventory_.RemoveTaintRule("drain");
  EXPECT_TRUE(inventory_.Settle());
  EXPECT_EQ(Try(one), "gpu0");
}

TEST_F(InventoryTest, NoticesOverbooking) {
  Put(PartitionedGpus(1));
  Put(MakeSlice(kNic, "n0", SharedNics(1)));
  const auto overbooked_with = [&](const api::DeviceAsk& first, const api::DeviceAsk& second) {
    Try(ClaimOf({first}));
    const api::Allocation rival = last_;
    Take(ClaimOf({second}));
    EXPECT_FALSE(inventory_.Overbooked(last_));
    inventory_.Take(rival);
    const bool overbooked = inventory_.Overbooked(last_);
    inventory_.Release(rival);
    inventory_.Release(last_);
    return overbooked;
  };
  EXPECT_TRUE(overbooked_with(Partitions(1, 1), Partitions(1, 1)));
  EXPECT_TRUE(overbooked_with(Partitions(1, 1), Partitions(4, 1)));
  EXPECT_TRUE(overbooked_with(Bandwidth("50G"), Bandwidth("60G")));
  EXPECT_FALSE(overbooked_with(Bandwidth("50G"), Bandwidth("50G")));
  EXPECT_EQ(inventory_.Stock(kNode).free, inventory_.Stock(kNode).total);
}

TEST_F(InventoryTest, TheNewestClassServesAnExtendedResource) {
  const auto put = [&](const std::string& name, int64_t created) {
    api::DeviceClass device_class = MakeClass(name);
    device_class.extended_resource_name = "example.com/gpu";
    device_class.meta.created = Instant(Duration(created));
    Put(device_class);
  };
  EXPECT_EQ(inventory_.ClassServing("example.com/gpu"), nullptr);
  put("a", 1);
  put("c", 2);
  put("b", 2);
  EXPECT_EQ(*inventory_.ClassServing("example.com/gpu"), "b");
  EXPECT_EQ(*inventory_.ClassServing("deviceclass.resource.kubernetes.io/a"), "a");
  EXPECT_EQ(inventory_.ClassServing("deviceclass.resource.kubernetes.io/d"), nullptr);
}

TEST(Demand, IsSharedWhileHeldAndMayOutliveItsInventory) {
  const api::ClaimSpec claim = ClaimOf({Partitions(1, 1)});
  DemandPtr demand;
  {
    Inventory inventory;
    const std::weak_ptr<const Demand> dropped = inventory.Compile(claim);
    EXPECT_TRUE(dropped.expired());
    demand = inventory.Compile(claim);
    EXPECT_EQ(inventory.Compile(claim), demand);
  }
  EXPECT_TRUE(SpecOf(*demand) == claim);
}

}  // namespace
}  // namespace berth::devices::testing
