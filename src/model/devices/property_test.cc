#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>

#include "model/devices/test_referee.h"

namespace berth::devices::testing {
namespace {

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  int64_t Below(size_t bound) { return static_cast<int64_t>(engine_() % bound); }
  bool OneIn(size_t odds) { return Below(odds) == 0; }
  Quantity Units(int64_t least, int64_t most) { return Quantity::Units(least + Below(most - least + 1)); }

 private:
  std::mt19937 engine_;
};

const std::string kFastExpression = "device.attributes['gpu.example.com'].fast";

api::Device RandomDevice(Dice& dice, bool shares, bool partitions) {
  api::Device device{.attributes = {{"fast", dice.OneIn(2)}},
                     .capacity = {{"memory", MakeCapacity(dice.OneIn(2) ? "4" : "6")}}};
  if (!dice.OneIn(10)) device.attributes["numa"] = dice.Below(3);
  if (dice.OneIn(10)) device.taints.push_back({.key = "hot", .effect = "NoSchedule"});
  if (dice.OneIn(10)) device.binding_conditions.emplace_back("Attached");
  device.allow_multiple_allocations = shares && !dice.OneIn(3);
  if (device.allow_multiple_allocations && dice.OneIn(3)) {
    api::RequestPolicy policy{.default_value = Amount("1"), .valid_values = {Amount("1"), Amount("3")}};
    if (dice.OneIn(2))
      policy = {.default_value = Amount("2"), .valid_range = {{.min = Amount("2"), .step = Amount("2")}}};
    device.capacity["memory"].policy.push_back(policy);
  }
  for (const char* set : {"left", "right"}) {
    if (!partitions || dice.OneIn(2)) continue;
    device.consumes.push_back({.name = set, .counters = {{"cores", dice.Units(1, 3)}, {"lanes", dice.Units(0, 1)}}});
  }
  return device;
}

std::vector<api::CounterSet> RandomCounters(Dice& dice) {
  return {{.name = "left", .counters = {{"cores", dice.Units(3, 7)}, {"lanes", dice.Units(1, 3)}}},
          {.name = "right", .counters = {{"cores", dice.Units(3, 7)}, {"lanes", dice.Units(1, 3)}}}};
}

api::DeviceResult RandomHolding(Dice& dice, const std::string& pool, const std::string& device, bool share) {
  api::DeviceResult result{.request = "r0", .driver = kGpu, .pool = pool, .device = device};
  if (share) {
    result.share_id = "share";
    result.consumed["memory"] = dice.Units(1, 3);
  }
  return result;
}

World RandomWorld(Dice& dice) {
  World world{.classes = {MakeClass(kGpu), MakeClass("fast", kFastExpression)}, .slices = {MakeSlice(kGpu, "n0", {})}};
  const bool shares = dice.OneIn(2);
  const bool partitions = dice.OneIn(2);
  std::vector<api::Device>& devices = world.slices[0].spec.devices;
  for (int64_t i = 0, count = 4 + dice.Below(5); i < count; ++i) {
    // Copies give the search twins to prune.
    api::Device device = i > 0 && dice.OneIn(2) ? devices[dice.Below(i)] : RandomDevice(dice, shares, partitions);
    device.name = fmt::format("d{}", i);
    device.attributes["uuid"] = device.name;
    if (dice.OneIn(7)) {
      world.taken.results.push_back(RandomHolding(dice, "n0", device.name, device.allow_multiple_allocations));
    }
    devices.push_back(device);
  }
  if (partitions && dice.OneIn(2)) {
    world.slices.push_back(MakeSlice(kGpu, "n0", {}));
    world.slices[1].meta.name = "counters";
    for (api::ResourceSlice& slice : world.slices) slice.spec.slice_count = 2;
  }
  if (partitions) world.slices.back().spec.shared_counters = RandomCounters(dice);
  return world;
}

api::DeviceAsk RandomAsk(Dice& dice) {
  api::DeviceAsk ask{.device_class = dice.OneIn(5) ? "fast" : kGpu, .count = dice.OneIn(2) ? 1 : 1 + dice.Below(3)};
  if (dice.OneIn(6)) ask.selectors.emplace_back("!" + kFastExpression);
  if (dice.OneIn(15)) ask.mode = "All";
  if (dice.OneIn(2)) ask.capacity["memory"] = dice.Units(1, 5);
  if (dice.OneIn(3)) ask.tolerations.push_back({.key = "hot", .op = "Exists"});
  return ask;
}

api::ClaimSpec RandomClaim(Dice& dice, int64_t requests) {
  api::ClaimSpec claim;
  std::vector<std::string> names;
  for (int64_t i = 0; i < requests; ++i) {
    api::DeviceRequest& request = claim.requests.emplace_back(Exactly(fmt::format("r{}", i), RandomAsk(dice)));
    names.push_back(request.name);
    if (dice.OneIn(3)) {
      request.alternatives.push_back(RandomAsk(dice));
      request.alternatives[0].name = "a";
      request.alternatives[1].name = "b";
      names.push_back(request.name + "/a");
    } else {
      request.alternatives[0].admin_access = dice.OneIn(10);
    }
  }
  while (dice.OneIn(3)) {
    using Kind = api::DeviceConstraint::Kind;
    api::DeviceConstraint constraint{.kind = dice.OneIn(2) ? Kind::kMatch : Kind::kDistinct,
                                     .attribute = kGpu + (dice.OneIn(4) ? "/uuid" : "/numa")};
    std::ranges::copy_if(names, std::back_inserter(constraint.requests), [&](auto&) { return dice.OneIn(2); });
    claim.constraints.push_back(constraint);
  }
  return claim;
}

api::ResourceList RandomQuota(Dice& dice) {
  api::ResourceList quota;
  if (dice.OneIn(5)) quota["deviceclass/" + kGpu] = dice.Units(1, 5);
  if (dice.OneIn(3)) quota["deviceclass/fast"] = dice.Units(0, 2);
  if (dice.OneIn(3)) quota["memory.deviceclass/" + kGpu] = dice.Units(4, 18);
  return quota;
}

// Returns the verdict, so that the caller can see that every kind is exercised.
std::string CompareWithBruteForce(Dice& dice) {
  const World world = RandomWorld(dice);
  std::vector<api::ClaimSpec> claims = {RandomClaim(dice, 1 + dice.Below(3))};
  if (dice.OneIn(3)) claims.push_back(RandomClaim(dice, 1));
  const api::ResourceList quota = RandomQuota(dice);
  Inventory inventory;
  world.Fill(inventory);
  const Result<Solution, Shortfall> outcome = AllocateSpecs(inventory, claims, {.quota = &quota});
  // An All that breaks a constraint by itself ends the search, where brute force would go on.
  if (!outcome && outcome.error().text.contains("asks for all devices, but they do not have")) return "error";

  Referee referee(world, claims, quota);
  const auto best = referee.Solve();
  EXPECT_EQ(outcome.has_value(), best.has_value()) << (outcome ? "" : outcome.error().text);
  if (!outcome) {
    const bool only_quota = !quota.empty() && Referee(world, claims).Solve().has_value();
    EXPECT_EQ(outcome.error().kind, only_quota ? Shortfall::Kind::kQuota : Shortfall::Kind::kUnavailable);
    EXPECT_EQ(quota.contains(outcome.error().text), only_quota);
    return only_quota ? "quota" : "unavailable";
  }
  if (best && claims[0].requests[0].alternatives.size() > 1) {
    EXPECT_EQ(&claims[0].requests[0].alternatives[outcome->alternatives.at(0)], best->front().ask);
  }
  EXPECT_EQ(referee.Objection(*outcome), "");
  api::ResourceList charges;
  for (size_t i = 0; i < claims.size(); ++i) {
    const DemandPtr demand = inventory.Compile(claims[i]);
    EXPECT_EQ(inventory.NeverFits(*demand, kNode), std::nullopt);
    for (const auto& [key, amount] : inventory.Charges(*demand, outcome->allocations[i])) charges[key] += amount;
  }
  EXPECT_TRUE(charges == referee.Charges());
  return "allocated";
}

TEST(Property, SearchAgreesWithBruteForce) {
  std::map<std::string, int> verdicts;
  for (unsigned seed = 0; seed < 1500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    ++verdicts[CompareWithBruteForce(dice)];
  }
  for (const char* verdict : {"allocated", "unavailable", "quota"}) EXPECT_GT(verdicts[verdict], 100) << verdict;
}

// A cluster that changes at random, and an inventory that is told of each change.
class Churn {
 public:
  static constexpr size_t kNodes = 4;

  explicit Churn(unsigned seed) : dice_(seed) {
    for (int i = 0; i < 4; ++i) demands_.push_back(live_.Compile(RandomClaim(dice_, 1)));
  }

  void Step() {
    const int64_t kind = dice_.Below(12);
    if (kind < 2) {
      ChangeNode();
    } else if (kind < 3) {
      Change(classes_, RandomClass(), &Inventory::RemoveClass);
    } else if (kind < 4) {
      Change(rules_, RandomRule(), &Inventory::RemoveTaintRule);
    } else if (kind < 8) {
      Change(slices_, RandomSlice(), &Inventory::RemoveSlice);
    } else {
      ChangeHolding();
    }
  }

  void ChangeHolding() {
    if (held_.size() > 3 || (!held_.empty() && dice_.OneIn(3))) {
      const auto released = held_.begin() + dice_.Below(held_.size());
      live_.Release(*released);
      held_.erase(released);
      return;
    }
    held_.push_back({.results = {RandomHolding(dice_, Name("p", 4), Name("d", 8), dice_.OneIn(2))}});
    live_.Take(held_.back());
  }

  // A rebuilt inventory cannot know what a device that has gone once drew from its counters.
  void ForgetUnlistedDevices() {
    for (const api::Allocation& allocation : held_) live_.Release(allocation);
    live_.Settle();
    for (const api::Allocation& allocation : held_) live_.Take(allocation);
  }

  // In another order than that of the changes.
  void PutEverything(Inventory& inventory) const {
    for (const auto& [name, rule] : rules_) inventory.Put(rule);
    for (const auto& [name, slice] : slices_) inventory.Put(slice);
    for (const auto& [name, device_class] : classes_) inventory.Put(device_class);
    for (const auto& [id, node] : nodes_) inventory.PutNode(id, node);
  }

  [[nodiscard]] std::string AnswersWhenRebuilt() const {
    Inventory rebuilt;
    PutEverything(rebuilt);
    rebuilt.Settle();
    for (const api::Allocation& allocation : held_) rebuilt.Take(allocation);
    return Answers(rebuilt);
  }

  [[nodiscard]] std::string Answers(Inventory& inventory) const {
    std::string text = fmt::format("shared {}\ntotals {}\n", inventory.HasSharedPools(), Spell(inventory.Totals()));
    for (const api::Allocation& allocation : held_) {
      text += fmt::format("held {} {}\n", inventory.Overbooked(allocation),
                          Spell(inventory.Charges(*inventory.Compile(SpecOf(*demands_[0])), allocation)));
    }
    for (size_t i = 0; i < kNodes; ++i) {
      const NodeId node(i);
      text += fmt::format("stock {} of {}\n", inventory.Stock(node).free, inventory.Stock(node).total);
      for (const DemandPtr& demand : demands_) {
        text += inventory.NeverFits(*inventory.Compile(SpecOf(*demand)), node).value_or("may fit") + "\n";
        const auto outcome = AllocateSpecs(inventory, {SpecOf(*demand)}, {}, node);
        if (!outcome) {
          text += outcome.error().text + "\n";
          continue;
        }
        for (const auto& r : outcome->allocations[0].results) text += fmt::format("got {}/{}\n", r.pool, r.device);
      }
    }
    return text;
  }

  Inventory& live() { return live_; }

 private:
  static std::string Spell(const api::ResourceList& list) {
    std::string text;
    for (const auto& [key, amount] : list) text += fmt::format("{}={} ", key, amount.ToString());
    return text;
  }

  std::string Name(std::string_view prefix, size_t bound) { return fmt::format("{}{}", prefix, dice_.Below(bound)); }

  template <typename T>
  void Change(StringMap<T>& objects, const T& object, void (Inventory::*remove)(std::string_view)) {
    if (dice_.OneIn(4)) {
      objects.erase(object.meta.name);
      (live_.*remove)(object.meta.name);
    } else {
      live_.Put(objects[object.meta.name] = object);
    }
  }

  void ChangeNode() {
    const NodeId id(dice_.Below(kNodes));
    const api::Node node = MakeNode(Name("n", kNodes), {{"rack", Name("r", 2)}});
    std::erase_if(nodes_, [&](const auto& entry) {
      const bool same_name = entry.second.meta.name == node.meta.name;
      if (same_name == (entry.first == id)) return false;
      live_.RemoveNode(entry.first);
      return true;
    });
    live_.PutNode(id, nodes_[id] = node);
  }

  api::DeviceClass RandomClass() {
    return dice_.OneIn(2) ? MakeClass(kGpu) : MakeClass("fast", (dice_.OneIn(2) ? "!" : "") + kFastExpression);
  }

  api::DeviceTaintRule RandomRule() {
    api::DeviceTaintRule::Selector selector{.pool = Name("p", 4)};
    if (dice_.OneIn(2)) selector.device_class = "fast";
    if (dice_.OneIn(3)) selector.device = Name("d", 8);
    return {.meta = {.name = Name("rule", 2)}, .selector = selector, .taint = {.key = "hot", .effect = "NoExecute"}};
  }

  api::NodeReach RandomReach() {
    if (dice_.OneIn(8)) return {.all_nodes = true};
    return dice_.OneIn(4) ? ReachByLabel("rack", Name("r", 2)) : api::NodeReach{.node_name = Name("n", kNodes)};
  }

  api::ResourceSlice RandomSlice() {
    api::ResourceSlice slice{.meta = {.name = Name("s", 6)},
                             .spec = {.driver = kGpu,
                                      .pool = Name("p", 4),
                                      .generation = dice_.OneIn(4) ? 2 : 1,
                                      .slice_count = dice_.OneIn(3) ? 2 : 1,
                                      .per_device_reach = dice_.OneIn(4)}};
    if (!slice.spec.per_device_reach) slice.spec.reach = RandomReach();
    const bool partitions = dice_.OneIn(3);
    if (partitions && !dice_.OneIn(4)) slice.spec.shared_counters = RandomCounters(dice_);
    for (int64_t i = dice_.Below(2) * 4, end = i + dice_.Below(5); i < end; ++i) {
      api::Device& device = slice.spec.devices.emplace_back(RandomDevice(dice_, dice_.OneIn(3), partitions));
      device.name = fmt::format("d{}", i);
      if (slice.spec.per_device_reach) device.reach = RandomReach();
    }
    return slice;
  }

  Dice dice_;
  Inventory live_;
  // Held throughout, so that their caches must follow the changes.
  std::vector<DemandPtr> demands_;
  std::map<NodeId, api::Node> nodes_;
  StringMap<api::ResourceSlice> slices_;
  StringMap<api::DeviceClass> classes_;
  StringMap<api::DeviceTaintRule> rules_;
  std::vector<api::Allocation> held_;
};

TEST(Property, UpdatesInPlaceEqualARebuiltInventory) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    Churn churn(seed);
    for (unsigned round = 0; round < 40; ++round) {
      SCOPED_TRACE(fmt::format("seed {} round {}", seed, round));
      for (unsigned step = 0; step <= round % 5; ++step) churn.Step();
      churn.live().Settle();
      churn.ForgetUnlistedDevices();
      ASSERT_EQ(churn.Answers(churn.live()), churn.AnswersWhenRebuilt());
      churn.PutEverything(churn.live());
      ASSERT_FALSE(churn.live().Settle());
    }
  }
}

TEST(Property, EveryChangeOfStockIsReported) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    Churn churn(seed);
    for (int step = 0; step < 40; ++step) churn.Step();
    Inventory& inventory = churn.live();
    inventory.Settle();
    for (int round = 0; round < 20; ++round) {
      std::vector<NodeId> restocked;
      inventory.DrainRestocked(restocked);
      restocked.clear();
      std::map<NodeId, int64_t> before;
      for (size_t i = 0; i < Churn::kNodes; ++i) before[NodeId(i)] = inventory.Stock(NodeId(i)).free;
      churn.ChangeHolding();
      inventory.DrainRestocked(restocked);
      for (const auto& [node, free] : before) {
        ASSERT_TRUE(inventory.Stock(node).free == free || std::ranges::count(restocked, node) > 0) << seed;
      }
    }
  }
}

}  // namespace
}  // namespace berth::devices::testing
