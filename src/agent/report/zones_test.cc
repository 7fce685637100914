#include "agent/report/zones.h"

#include <gtest/gtest.h>

namespace berth::agent {
namespace {

machine::Machine TwoNodes() {
  return {.numa_nodes = {{.id = 0, .cpus = {0, 1, 2}, .memory_bytes = 100, .hugepages = {{2 << 20, 4}}},
                         {.id = 1, .cpus = {3, 4, 5}, .memory_bytes = 100}}};
}

TEST(Zones, CountWhatTheKubeletPinsAndWhatIsLeft) {
  const Assignables allocatable{
      .cpus = {1, 2, 3, 4, 5},
      .memory = {{"memory", 80, {0}}, {"memory", 100, {1}}, {"hugepages-2Mi", 2 << 20, {0}}},
      .devices = {{"nvidia.com/gpu", "a", {0}}, {"nvidia.com/gpu", "b", {0}}, {"example.com/anywhere", "x", {}}}};
  const Assignables first{.cpus = {1}, .memory = {{"memory", 90, {0, 1}}}, .devices = {{"nvidia.com/gpu", "a", {0}}}};
  const Assignables second{.cpus = {1, 3}, .devices = {{"nvidia.com/gpu", "a", {0}}, {"nvidia.com/gpu", "ill", {0}}}};
  const Zones expected = {{0,
                           {{"cpu", {3, 2, 1}},
                            {"memory", {100, 80, 0}},
                            {"hugepages-2Mi", {8 << 20, 2 << 20, 2 << 20}},
                            {"nvidia.com/gpu", {3, 2, 1}}}},
                          {1, {{"cpu", {3, 3, 2}}, {"memory", {100, 100, 90}}, {"nvidia.com/gpu", {0, 0, 0}}}}};
  EXPECT_EQ(CountZones(TwoNodes(), allocatable, {Assignment{first}, Assignment{second}}), expected);
}

TEST(Zones, AreEmptyWhereTheKubeletPinsNothing) {
  EXPECT_EQ(CountZones(TwoNodes(), {}, {}), (Zones{{0, {}}, {1, {}}}));
}

}  // namespace
}  // namespace berth::agent
