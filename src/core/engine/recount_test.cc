// The figures of a diagnosis, against a count of the objects in random fleets of device plugins and DRA.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <random>

#include "core/engine/test_world.h"

namespace berth::core::testing {
namespace {

class MixedFleet {
 public:
  explicit MixedFleet(uint32_t seed) : random_(seed) {
    world_.policy.reclaim = Policy::Reclaim::kOff;
    world_.Restart();
    api::DeviceClass device_class = MakeClass();
    device_class.extended_resource_name = kGpu;
    world_.Put(device_class);
    api::Queue capped{.meta = MetaNamed("capped")};
    capped.spec.capability[std::array{kGpu, kDraGpu, std::string("gpu/all")}.at(Below(3))] = Quantity::Units(kCeiling);
    world_.Put(capped);
    for (int i = 3 + Below(5); i > 0; --i) AddNode(fmt::format("n{}", i));
    for (int i = 4 + Below(14); i > 0; --i) {
      AddJob(fmt::format("j{}", i));
      (void)world_.Decide();
    }
    for (auto& [name, node] : nodes_) {
      node.object.unschedulable = Below(6) == 0;
      world_.Put(node.object);
    }
    for (int round = 0; round < 3; ++round) (void)world_.Decide();
  }

  // Counts the jobs that wait for nodes, and those that wait for quota.
  void Check(int& for_nodes, int& for_quota) {
    (void)world_.engine().Decide(world_.now);
    for (const auto& [name, job] : jobs_) {
      const std::optional<Diagnosis> found = world_.engine().Diagnose(workload::KeyOfGroup(world_.groups.at(name)));
      if (!found || found->resource.empty()) continue;
      SCOPED_TRACE(fmt::format("{} lacks {}: {}", name, found->resource, found->wait.message));
      EXPECT_FALSE(found->wait.message.contains("container-"));
      EXPECT_EQ(found->needed.Value(), job.pods * job.gpus);
      found->limiting_queue.empty() ? CheckNodes(job, *found) : CheckQuota(*found);
      ++(found->limiting_queue.empty() ? for_nodes : for_quota);
    }
  }

 private:
  static constexpr int64_t kGpusOfANode = 8;
  static constexpr int64_t kCeiling = 9;

  struct Machine {
    api::Node object;
    bool dra = false;
    int64_t gpus = 0;
  };
  struct Job {
    int64_t pods = 0;
    int64_t gpus = 0;
    bool by_claim = false;
    std::string zone;
    std::string queue;
  };

  int Below(int bound) { return static_cast<int>(random_() % bound); }

  void AddNode(const std::string& name) {
    Machine& node = nodes_[name] = {.dra = Below(2) == 0, .gpus = Below(6) == 0 ? 0 : kGpusOfANode};
    node.object = MakeNode(name, 1000, node.dra ? 0 : node.gpus);
    node.object.meta.labels["zone"] = std::to_string(Below(2));
    world_.Put(node.object);
    if (node.dra && node.gpus > 0) world_.Put(MakeSlice(name, std::string(node.gpus, 'H')));
  }

  void AddJob(const std::string& name) {
    const Job& job = jobs_[name] = {.pods = 1 + Below(2),
                                    .gpus = 1 + Below(kGpusOfANode),
                                    .by_claim = Below(3) == 0,
                                    .zone = Below(3) == 0 ? std::to_string(Below(2)) : "",
                                    .queue = Below(3) == 0 ? "capped" : "default"};
    world_.Put(MakeGroup(name, static_cast<int32_t>(job.pods), job.queue));
    for (int64_t i = 0; i < job.pods; ++i) {
      api::Pod pod = MakePod(fmt::format("{}-{}", name, i), name, 1, job.by_claim ? 0 : job.gpus);
      if (!job.zone.empty()) pod.spec.node_rules.selector["zone"] = job.zone;
      if (job.by_claim) {
        pod.spec.claims.push_back({.name = "gpu", .claim_name = pod.meta.name});
        world_.Put(MakeClaim(pod.meta.name, job.gpus, ""));
      }
      world_.Put(pod);
    }
  }

  // Returns what is in use.
  int64_t CheckHolders(const Diagnosis& found, const std::function<bool(const Job&, const Machine&)>& counts) {
    StringMap<int64_t> expected;
    int64_t in_use = 0;
    for (const auto& [name, pod] : world_.pods) {
      const std::string owner = name.substr(0, name.find('-'));
      if (pod.spec.node_name.empty() || !counts(jobs_.at(owner), nodes_.at(pod.spec.node_name))) continue;
      expected["default/" + owner] += jobs_.at(owner).gpus;
      in_use += jobs_.at(owner).gpus;
    }
    StringMap<int64_t> told;
    for (const Diagnosis::Holder& holder : found.holders) told[holder.name] = holder.amount.Value();
    EXPECT_EQ(told, expected);
    EXPECT_EQ(found.in_use.Value(), in_use);
    return in_use;
  }

  void CheckNodes(const Job& job, const Diagnosis& found) {
    const auto usable = [&](const Machine& node) {
      const bool needs_dra = job.by_claim || found.resource == kDraGpu;
      return node.gpus > 0 && !node.object.unschedulable && (node.dra || !needs_dra) &&
             (job.zone.empty() || node.object.meta.labels.at("zone") == job.zone);
    };
    const int64_t nodes = std::ranges::count_if(nodes_, [&](const auto& entry) { return usable(entry.second); });
    const int64_t in_use = CheckHolders(found, [&](const Job&, const Machine& node) { return usable(node); });
    EXPECT_EQ(static_cast<int64_t>(found.nodes), nodes);
    EXPECT_EQ(found.free.value_or(Quantity::Units(-1)).Value(), (nodes * kGpusOfANode) - in_use);
  }

  void CheckQuota(const Diagnosis& found) {
    const int64_t in_use = CheckHolders(found, [&](const Job& job, const Machine& node) {
      return job.queue == "capped" && (node.dra || found.resource != kDraGpu);
    });
    EXPECT_EQ(found.free.value_or(Quantity::Units(-1)).Value(), kCeiling - in_use);
  }

  std::minstd_rand random_;
  World world_;
  StringMap<Machine> nodes_;
  StringMap<Job> jobs_;
};

TEST(Diagnosis, AgreesWithARecount) {
  int for_nodes = 0;
  int for_quota = 0;
  for (uint32_t seed = 1; seed <= FromEnvironment("BERTH_SEEDS", 200) && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    MixedFleet(seed).Check(for_nodes, for_quota);
  }
  EXPECT_GT(for_nodes, 0);
  EXPECT_GT(for_quota, 0);
}

}  // namespace
}  // namespace berth::core::testing
