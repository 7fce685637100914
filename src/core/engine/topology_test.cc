// Seeded properties of placement by the network and by NUMA.

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "core/engine/test_topology.h"
#include "core/engine/test_world.h"
#include "core/numa/topology_manager.h"

namespace berth::core::testing {
namespace {

class Dice {
 public:
  explicit Dice(uint32_t seed) : random_(seed) {}
  int Between(int least, int most) { return least + static_cast<int>(random_() % (most - least + 1)); }
  // Empty if there is none.
  std::string RunningPod(const World& world) {
    std::vector<std::string> names;
    for (const auto& [name, pod] : world.pods) {
      if (World::Runs(pod)) names.push_back(name);
    }
    return names.empty() ? "" : names[random_() % names.size()];
  }

 private:
  std::mt19937 random_;
};

// Twelve nodes of four GPUs, in four racks under two spines.
constexpr int kRackedNodes = 12;
int DomainAt(int node, int tier) { return node / (tier == 1 ? 3 : 6); }
int NodeNumber(const std::string& name) { return std::stoi(name.substr(1)); }

void BuildRacks(World& world) {
  StringMap<std::vector<std::string>> racks;
  for (int i = 0; i < kRackedNodes; ++i) {
    world.Put(MakeNode(fmt::format("n{}", i), 96, 4));
    racks[fmt::format("r{}", DomainAt(i, 1))].push_back(fmt::format("n{}", i));
  }
  for (const auto& [name, nodes] : racks) world.Put(MakeHyperNode(name, 1, nodes));
  world.Put(MakeHyperNode("s0", 2, {}, {"r0", "r1"}));
  world.Put(MakeHyperNode("s1", 2, {}, {"r2", "r3"}));
  world.Put(api::Queue{.meta = MetaNamed("default")});
}

void SubmitRacked(World& world, const api::PodGroup& group, int pods, int gpus, int priority) {
  world.Put(group);
  for (int i = 0; i < pods; ++i) {
    api::Pod pod = MakePod(fmt::format("{}-{}", group.meta.name, i), group.meta.name, 1, gpus);
    pod.meta.labels = {{"gang", group.meta.name}, {"part", std::to_string(i / 2)}};
    pod.spec.priority = priority;
    world.Put(pod);
  }
}

TEST(Topology, AGangTakesTheLowestTierAndThenTheTightestDomain) {
  for (uint32_t seed = 0; seed < FromEnvironment("BERTH_SEEDS", 150); ++seed) {
    Dice dice(seed);
    World world;
    BuildRacks(world);
    const int pods = dice.Between(1, 8);
    const int gpus = dice.Between(1, 3);
    // By tier and domain, for how many of the pods there is room.
    std::map<std::pair<int, int>, int> room;
    for (int i = 0; i < kRackedNodes; ++i) {
      const int busy = dice.Between(0, 4);
      api::Pod pod = MakePod(fmt::format("busy-{}", i), "", 1, busy);
      pod.spec.node_name = fmt::format("n{}", i);
      world.Put(pod);
      for (const int tier : {1, 2}) room[{tier, DomainAt(i, tier)}] += (4 - busy) / gpus;
    }
    api::PodGroup group = MakeGroup("g", pods, "default");
    const int highest = dice.Between(1, 2);
    group.spec.topology = {.highest_tier = highest};
    SubmitRacked(world, group, pods, gpus, 0);
    world.Decide();

    std::optional<std::pair<int, int>> best;
    for (const auto& [domain, fits] : room) {
      const std::pair found(domain.first, fits);
      if (domain.first <= highest && fits >= pods) best = std::min(best.value_or(found), found);
    }
    ASSERT_EQ(World::Runs(world.pods.at("g-0")), best.has_value()) << "seed " << seed;
    if (!best) continue;
    std::set<int> used;
    for (int i = 0; i < pods; ++i) {
      used.insert(DomainAt(NodeNumber(world.pods.at(fmt::format("g-{}", i)).spec.node_name), best->first));
    }
    ASSERT_EQ(used.size(), 1) << "seed " << seed;
    EXPECT_EQ(room.at({best->first, *used.begin()}), best->second) << "seed " << seed;
  }
}

// The gangs and subgroups that are in more than one domain of their tier.
std::vector<std::string> Scattered(const World& world) {
  StringMap<std::set<int>> domains;
  for (const auto& [name, pod] : world.pods) {
    if (!World::Runs(pod)) continue;
    const std::string& gang = pod.meta.labels.at("gang");
    const api::PodGroupSpec& spec = world.groups.at(gang).spec;
    const int node = NodeNumber(pod.spec.node_name);
    if (spec.topology && spec.topology->hard) domains[gang].insert(DomainAt(node, spec.topology->highest_tier.value()));
    if (!spec.sub_groups.empty()) domains[gang + "/" + pod.meta.labels.at("part")].insert(DomainAt(node, 1));
  }
  std::vector<std::string> scattered;
  for (const auto& [name, used] : domains) {
    if (used.size() > 1) scattered.push_back(name);
  }
  return scattered;
}

void SubmitAtRandom(World& world, Dice& dice, const std::string& name) {
  const int pairs = dice.Between(1, 3);
  const int needed = dice.Between(1, pairs);
  api::PodGroup group = MakeGroup(name, 2 * needed, "default");
  if (const int kind = dice.Between(0, 3); kind > 0) {
    group.spec.topology = MakeTopology(kind == 3 ? "soft" : std::to_string(kind));
  }
  if (dice.Between(0, 2) == 0) {
    group.spec.sub_groups = {{.name = "pair",
                              .match_label_keys = {"part"},
                              .size = 2,
                              .min_sub_groups = needed,
                              .topology = MakeTopology("1")}};
  }
  const int gpus = dice.Between(1, 4);
  SubmitRacked(world, group, 2 * pairs, gpus, dice.Between(0, 2));
}

TEST(Topology, NoUpheavalScattersAHardGang) {
  size_t evictions = 0;
  for (uint32_t seed = 0; seed < FromEnvironment("BERTH_SEEDS", 25); ++seed) {
    Dice dice(seed);
    World world;
    BuildRacks(world);
    for (int step = 0; step < 50; ++step) {
      const int action = dice.Between(0, 9);
      const std::string pod = dice.RunningPod(world);
      if (action <= 3) SubmitAtRandom(world, dice, fmt::format("g{}", step));
      if (action == 4 && !pod.empty()) world.Finish(pod);
      if (action == 5 && !pod.empty()) world.Recreate(pod);
      if (action == 6 || action == 7) world.Reap();
      if (action == 8) world.Restart();
      if (action == 9) world.now += std::chrono::minutes(4);
      evictions += world.Decide().evictions.size();
      ASSERT_THAT(world.Faults(), ::testing::IsEmpty()) << "seed " << seed << ", step " << step;
      ASSERT_THAT(Scattered(world), ::testing::IsEmpty()) << "seed " << seed << ", step " << step;
    }
  }
  EXPECT_GT(evictions, 0);
}

// Admits pods as they are bound, and reports only when it is asked to.
class AligningKubelet {
 public:
  explicit AligningKubelet(World& world) : world_(world) {
    layout_ = {.totals = ByZone(kZones), .pinned = {workload::kCpu, names_.Intern(kGpu)}};
    for (workload::Totals& zone : layout_.totals) zone.Add(names_.Intern(each_));
    free_ = layout_.totals;
    world.Put(MakeNode("n", 8 * kZones, 3 * kZones));
    Report();
  }

  Result<ZoneUse, NumaRejection> Judge(const api::Pod& pod) {
    return Admit(layout_, {.free = free_}, NumaAskOf(pod.spec, names_));
  }
  bool Start(const std::string& pod) {
    Result<ZoneUse, NumaRejection> use = Judge(world_.pods.at(pod));
    if (use) uses_.emplace(pod, *use).first->second.PostTo(free_, -1);
    return use.has_value();
  }
  void End(const std::string& pod) {
    uses_.extract(pod).mapped().PostTo(free_, +1);
    world_.Erase(api::Pod(world_.pods.at(pod)));
  }
  void Report() {
    api::NodeResourceTopology object = MakeNumaReport("n", kZones, each_);
    for (size_t zone = 0; zone < kZones; ++zone) {
      for (auto& [name, left] : object.report.zones[zone].available) left = free_[zone][names_.Intern(name)];
    }
    world_.Put(std::move(object));
  }

 private:
  static constexpr int64_t kZones = 3;

  World& world_;
  const api::ResourceList each_ = {{"cpu", Quantity::Units(8)}, {kGpu, Quantity::Units(3)}};
  workload::ResourceNames names_;
  NumaLayout layout_;
  ByZone free_;
  StringMap<ZoneUse> uses_;
};

void DecideAndAdmit(World& world, AligningKubelet& kubelet) {
  for (const Start& start : world.Decide().starts) {
    for (const Binding& binding : start.bindings) EXPECT_TRUE(kubelet.Start(binding.pod.name)) << binding.pod.name;
  }
}

TEST(Numa, ALaggingKubeletRejectsNoPodAndInTheEndWouldAdmitNoneThatWaits) {
  for (uint32_t seed = 0; seed < FromEnvironment("BERTH_SEEDS", 100) && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    World world;
    world.Put(api::Queue{.meta = MetaNamed("default")});
    world.policy.reserve_after = std::chrono::hours(24);
    AligningKubelet kubelet(world);
    for (int step = 0; step < 30; ++step) {
      const int action = dice.Between(0, 5);
      if (action <= 2) {
        const int cpus = dice.Between(1, 6);
        api::Pod pod = MakePod(fmt::format("p{:02}", step), "", cpus, dice.Between(0, 2));
        pod.spec.guaranteed = true;
        world.Put(pod);
      }
      if (const std::string pod = dice.RunningPod(world); action == 3 && !pod.empty()) kubelet.End(pod);
      if (action >= 3) kubelet.Report();
      if (action == 4) world.now += std::chrono::minutes(1);
      if (action == 5) world.Restart();
      DecideAndAdmit(world, kubelet);
      // Until then, a report in which one pod has taken another's place may be read as a stale one.
      if (action < 4) continue;
      for (const auto& [name, pod] : world.pods) {
        EXPECT_TRUE(World::Runs(pod) || !kubelet.Judge(pod)) << name << " waits at step " << step;
      }
    }
  }
}

}  // namespace
}  // namespace berth::core::testing
