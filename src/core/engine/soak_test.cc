// The engine keeps nothing of what has come and gone. These count bytes, which do not vary from run to run.

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <malloc.h>

#include <chrono>

#include "core/engine/test_fleet.h"

namespace berth::core::testing {
namespace {

int64_t HeapBytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

// One of each kind of object, under names, labels and selectors that are never seen again.
std::vector<api::Object> Passers(int number) {
  const std::string name = fmt::format("passer-with-a-long-name-{}", number);
  api::Node node = MakeNode(name, 8, 2);
  node.meta.labels["nvidia.com/gpu.clique"] = name;
  api::ResourceSlice slice = MakeSlice(name, "HH");
  api::ResourceClaim claim = MakeClaim(name, 1, "H");
  claim.spec.requests[0].alternatives[0].selectors.emplace_back(fmt::format("device.driver != '{}'", name));
  claim.spec.config = {{.compute_domain = name}};
  api::Pod member = MakePod(name, name, 1, 1);
  member.spec.claims = {{.name = "gpu", .claim_name = name}};
  member.spec.node_rules.selector["kubernetes.io/hostname"] = name;
  member.meta.labels[name] = name;
  member.meta.controller = {.kind = "Job", .name = name};
  api::Pod too_large = MakePod(name + "-large", "", 9, 0);
  too_large.meta.annotations["scheduling.volcano.sh/queue-name"] = name;
  api::Pod misdirected = MakePod(name + "-lost", "", 1, 0);
  misdirected.meta.annotations["scheduling.volcano.sh/queue-name"] = name + "-misspelt";
  api::Workload job{.meta = MetaNamed(name, "default"), .kind = "Job"};
  job.meta.annotations["scheduling.volcano.sh/queue-name"] = name;
  return {node,
          slice,
          claim,
          member,
          too_large,
          misdirected,
          job,
          MakeGroup(name, 1, name),
          MakeHyperNode(name, 1, {name}),
          MakeNumaReport(name, 2, {{kGpu, Quantity::Units(1)}}),
          api::Queue{.meta = MetaNamed(name), .spec = {.guarantee = {{kGpu, Quantity::Units(1)}}}},
          api::Namespace{.meta = MetaNamed(name)},
          api::PriorityClass{.meta = MetaNamed(name)},
          api::DisruptionBudget{.meta = MetaNamed(name, name)},
          api::ResourceClaimTemplate{.meta = claim.meta, .spec = claim.spec},
          api::ComputeDomain{.meta = claim.meta, .claim_template = name}};
}

TEST(Soak, ObjectsThatComeAndGoLeaveNothing) {
  if (HeapBytes() == 0) GTEST_SKIP() << "the allocator keeps no count";
  Engine engine;
  engine.Put(MakeClass());
  Instant now{std::chrono::sys_days(std::chrono::year(2030) / 1 / 1)};
  int passed = 0;
  const auto most_bytes_during = [&](int passes) {
    int64_t most = 0;
    for (int i = 0; i < passes; ++i) {
      const std::vector<api::Object> objects = Passers(++passed);
      for (const api::Object& object : objects) engine.Put(object);
      EXPECT_EQ(engine.Decide(now += std::chrono::seconds(1)).starts.size(), 1);
      EXPECT_EQ(engine.TakeReport().waits.size(), 2);
      for (const api::Object& object : objects) engine.Erase(object);
      (void)engine.Decide(now += std::chrono::seconds(1));
      (void)engine.TakeReport();
      most = std::max(most, HeapBytes());
    }
    return most;
  };
  const int64_t warm = most_bytes_during(200);
  // The smallest leak would be 32 bytes a pass.
  constexpr int kPasses = 800;
  EXPECT_LT(most_bytes_during(kPasses) - warm, 16 * kPasses);
  EXPECT_THAT(engine.Audit(), ::testing::IsEmpty());
  EXPECT_EQ(engine.Describe(now).queues.size(), 2);
}

TEST(Soak, ABusyClusterStaysTheSameSize) {
  Fleet fleet(100, false);
  for (const bool late : {false, true}) {
    fleet.Submit(late);
    for (int round = 0; round < 3; ++round) fleet.Step(std::chrono::seconds(1));
  }
  EXPECT_GT(fleet.evictions(), 0);
  const auto bytes_after_a_lifetime = [&] {
    for (size_t i = 1; i <= fleet.jobs(); ++i) {
      fleet.Replace();
      if (i % 64 == 0) fleet.Step(std::chrono::seconds(20));
    }
    return HeapBytes();
  };
  const int64_t warm = bytes_after_a_lifetime();
  bytes_after_a_lifetime();
  EXPECT_LE(bytes_after_a_lifetime(), warm + (warm / 25));
  EXPECT_THAT(fleet.engine().Audit(), ::testing::IsEmpty());
}

}  // namespace
}  // namespace berth::core::testing
