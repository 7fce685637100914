#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>

#include "agent/plugin/gpu_driver.h"
#include "agent/plugin/handover.h"
#include "agent/plugin/mps.h"
#include "agent/plugin/preference.h"
#include "agent/plugin/time_slices.h"

namespace berth::agent::plugin {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr int64_t kGi = int64_t{1} << 30;

// Two share a PCIe switch, and four a NUMA node.
std::vector<nvml::Gpu> Board(int count, const std::function<int(int, int)>& links) {
  std::vector<nvml::Gpu> gpus(count);
  for (int a = 0; a < count; ++a) {
    gpus[a].uuid = std::to_string(a);
    for (int b = 0; b < count; ++b) {
      const auto near = a / 2 == b / 2 ? nvml::PciePath::kSwitch : nvml::PciePath::kNumaNode;
      if (a != b) gpus[a].peers[std::to_string(b)] = {a / 4 == b / 4 ? near : nvml::PciePath::kSystem, links(a, b)};
    }
  }
  return gpus;
}

std::vector<int> Choose(const std::vector<nvml::Gpu>& gpus, const std::vector<int>& free, size_t required,
                        size_t size) {
  std::vector<const nvml::Gpu*> offered(free.size());
  std::ranges::transform(free, offered.begin(), [&](int gpu) { return &gpus[gpu]; });
  std::vector<int> chosen;
  for (const size_t i : PreferredGpus(offered, required, size)) chosen.push_back(free[i]);
  return chosen;
}

int CubeMeshLinks(int a, int b) {
  const int difference = a ^ b;
  if (difference > 4) return 0;
  return difference >= 3 ? 2 : 1;
}

TEST(Preference, NvlinkOutweighsPcieAndWholeGroupsAreSpared) {
  const auto bridged = Board(4, [](int a, int b) { return a + b == 3 ? 4 : 0; });
  EXPECT_THAT(Choose(bridged, {0, 1, 3}, 0, 2), ElementsAre(0, 3));
  EXPECT_THAT(Choose(bridged, {0, 1, 3}, 0, 1), ElementsAre(1));
  EXPECT_THAT(Choose(bridged, {2, 0, 1, 3}, 1, 2), ElementsAre(2, 1));

  const auto switched = Board(8, [](int, int) { return 12; });
  EXPECT_THAT(Choose(switched, {0, 1, 2, 3, 6, 7}, 0, 2), ElementsAre(6, 7));
  EXPECT_THAT(Choose(switched, {1, 2, 3, 4, 5, 6, 7}, 0, 4), ElementsAre(4, 5, 6, 7));
  EXPECT_THAT(Choose(switched, {5, 6}, 0, 3), ElementsAre(5, 6));
  EXPECT_THAT(Choose(switched, {}, 0, 1), ElementsAre());
}

TEST(Preference, FindsTheBestSetOfEverySizeAmongAnyFreeGpusOfACubeMesh) {
  const auto gpus = Board(8, CubeMeshLinks);
  const auto score = [&](unsigned set) {
    int sum = 0;
    for (int a = 0; a < 8; ++a) {
      for (int b = 0; b < a; ++b) sum += (set >> a & set >> b & 1) != 0 ? Closeness(gpus[a], gpus[b]) : 0;
    }
    return sum;
  };
  for (unsigned mask = 1; mask < 256; ++mask) {
    std::vector<int> free;
    for (int gpu = 0; gpu < 8; ++gpu) {
      if ((mask >> gpu & 1) != 0) free.push_back(gpu);
    }
    std::vector<int> best(free.size() + 1);
    for (unsigned set = mask; set != 0; set = (set - 1) & mask) {
      best[std::popcount(set)] = std::max(best[std::popcount(set)], score(set));
    }
    for (size_t size = 1; size <= free.size(); ++size) {
      unsigned chosen = 0;
      for (const int gpu : Choose(gpus, free, 0, size)) chosen |= 1U << gpu;
      ASSERT_EQ(std::popcount(chosen), size);
      ASSERT_EQ(score(chosen), best[size]) << "free " << mask << ", size " << size;
    }
  }
}

TEST(Preference, FindsAnIslandAmongThirtyTwo) {
  const auto gpus = Board(32, [](int a, int b) { return a % 4 == b % 4 ? 18 : 0; });
  std::vector<int> free(29);
  std::iota(free.begin(), free.end(), 3);
  EXPECT_THAT(Choose(gpus, free, 0, 8), ElementsAre(3, 7, 11, 15, 19, 23, 27, 31));
}

dra::Grant Sharing(std::string_view sharing, int64_t memory_bytes = 0) {
  return {.request = "gpu",
          .memory_bytes = memory_bytes,
          .parameters = {fmt::format(
              R"({{"apiVersion":"resource.nvidia.com/v1beta1","kind":"GpuConfig","sharing":{}}})", sharing)}};
}

TEST(Limits, FollowTheShareAndNoParameterRaisesThem) {
  const auto limits = [](const dra::Grant& grant) { return LimitsOf(grant, 40 * kGi).value(); };
  EXPECT_EQ(limits({}), std::nullopt);
  EXPECT_EQ(limits({.memory_bytes = 40 * kGi}), std::nullopt);
  EXPECT_EQ(limits({.admin_access = true, .memory_bytes = kGi}), std::nullopt);
  EXPECT_EQ(limits({.memory_bytes = kGi}), MpsLimits{.memory_bytes = kGi});
  EXPECT_EQ(limits(Sharing(R"({"strategy":"TimeSlicing"})", kGi)), MpsLimits{.memory_bytes = kGi});
  const std::string_view mps =
      R"({"strategy":"MPS","mpsConfig":{"defaultActiveThreadPercentage":30,"defaultPinnedDeviceMemoryLimit":"2Gi"}})";
  EXPECT_EQ(limits(Sharing(mps)), (MpsLimits{2 * kGi, 30}));
  EXPECT_EQ(limits(Sharing(mps, kGi)), (MpsLimits{kGi, 30}));
}

TEST(Limits, RefuseWhatCannotBeHonoured) {
  const auto error = [](std::string_view sharing) { return LimitsOf(Sharing(sharing), kGi).error().message; };
  EXPECT_THAT(error(R"({"strategy":"Magic"})"), HasSubstr("request gpu: sharing.strategy: must be TimeSlicing or MPS"));
  EXPECT_EQ(TimeSliceOf(Sharing(R"({"timeSlicingConfig":{"interval":"Long"}})")).value(), TimeSlice::kLong);
  EXPECT_THAT(TimeSliceOf(Sharing(R"({"timeSlicingConfig":{"interval":"5ms"}})")).error().message, HasSubstr("Medium"));
  EXPECT_THAT(error(R"({"strategy":"MPS","mpsConfig":{"magic":true}})"), HasSubstr("magic: unknown key"));
  EXPECT_THAT(error(R"({"strategy":"MPS","mpsConfig":{"defaultActiveThreadPercentage":0}})"), HasSubstr("1 to 100"));
  EXPECT_THAT(error("[]"), HasSubstr("sharing"));
}

TEST(Occupants, AreThoseThatLeaveNoRoom) {
  NodeState state;
  state.gpus.resize(2);
  state.gpus[0].memory_bytes = 40 * kGi;
  state.gpus[1].minor = 1;
  state.gpus[1].mig_enabled = true;
  state.gpus[1].mig_profiles = {{.id = 19, .name = "1g.5gb", .placements = {{1, 1}, {2, 1}}},
                                {.id = 14, .name = "2g.10gb", .placements = {{0, 2}}}};
  const dra::Claims others = {
      {"a", {.grants = {{.device = "gpu-0", .memory_bytes = 30 * kGi}, {.device = "gpu-1-mig-2g10gb-14-0"}}}},
      {"b", {.grants = {{.device = "gpu-0", .admin_access = true}}}}};
  EXPECT_EQ(FindOccupant(state, {.device = "gpu-0", .memory_bytes = 10 * kGi}, others), nullptr);
  EXPECT_NE(FindOccupant(state, {.device = "gpu-0", .memory_bytes = 11 * kGi}, others), nullptr);
  EXPECT_NE(FindOccupant(state, {.device = "gpu-0"}, others), nullptr);
  EXPECT_EQ(FindOccupant(state, {.device = "gpu-0", .admin_access = true}, others), nullptr);
  EXPECT_NE(FindOccupant(state, {.device = "gpu-1-mig-1g5gb-19-1"}, others), nullptr);
  EXPECT_EQ(FindOccupant(state, {.device = "gpu-1-mig-1g5gb-19-2"}, others), nullptr);
}

TEST(Replicas, AreSpreadAndNeverShareAGpuThatIsHeldWhole) {
  EXPECT_THAT(PreferredReplicas({"a::1", "b::0", "b::1", "b::2"}, {}, 1), ElementsAre("b::0"));
  EXPECT_THAT(PreferredReplicas({"a::1", "b::0", "b::1", "b::2"}, {"b::2"}, 3), ElementsAre("b::2", "a::1", "b::0"));

  NodeState state;
  NodeGpu& gpu = state.gpus.emplace_back();
  gpu.uuid = "GPU-a";
  gpu.memory_bytes = kGi;
  gpu.replicas = 2;
  const auto in_the_way = [&](const char* held, const char* wanted) {
    const dra::Claims others = {{"a", {.grants = {{.device = held}}}}};
    return FindOccupant(state, {.device = wanted}, others) != nullptr;
  };
  EXPECT_FALSE(in_the_way("gpu-0-shared-0", "gpu-0-shared-1"));
  EXPECT_TRUE(in_the_way("gpu-0-shared-1", "gpu-0-shared-1"));
  EXPECT_TRUE(in_the_way("gpu-0", "gpu-0-shared-1"));
  EXPECT_TRUE(in_the_way("gpu-0-shared-3", "gpu-0"));
  for (const auto& [claimed, id, withheld] : std::vector<std::tuple<std::string, std::string, bool>>{
           {"gpu-0", "GPU-a", true}, {"gpu-0-shared-1", "GPU-a::1", false}, {"gpu-0-shared-2", "GPU-a::2", true}}) {
    const Holdings by_claim{.claimed_gpus = {claimed}};
    const Holdings by_plugin{.plugin_devices = {{.resource = "nvidia.com/gpu", .id = id}}};
    EXPECT_EQ(IsHeldOtherwise(gpu, {}, by_claim, Mode::kDra), withheld) << claimed;
    EXPECT_EQ(IsHeldOtherwise(gpu, {}, by_plugin, Mode::kDevicePlugin), withheld) << id;
    EXPECT_TRUE(by_claim.Have(gpu) && by_plugin.Have(gpu));
  }
}

TEST(Handover, WaitsForWhatTheModeWouldNotNotice) {
  NodeGpu gpu;
  gpu.minor = 1;
  gpu.uuid = "GPU-a";
  const std::vector<nvml::MigInstance> instances = {{.profile_id = 20, .placement = {0, 1}, .uuid = "MIG-b"}};
  const auto holds_up = [&](const Holdings& held) {
    return std::pair(IsHeldOtherwise(gpu, instances, held, Mode::kDra),
                     IsHeldOtherwise(gpu, instances, held, Mode::kDevicePlugin));
  };
  const auto through_plugin = [&](const char* resource, const char* id) {
    return holds_up({.plugin_devices = {{.resource = resource, .id = id}}});
  };
  constexpr std::pair kBoth(true, true);
  constexpr std::pair kOnlyDra(true, false);
  constexpr std::pair kNeither(false, false);
  EXPECT_EQ(through_plugin("nvidia.com/gpu", "GPU-a"), kOnlyDra);
  EXPECT_EQ(through_plugin("nvidia.com/gpu", "GPU-a::3"), kBoth);
  EXPECT_EQ(through_plugin("nvidia.com/a100", "GPU-a"), kBoth);
  EXPECT_EQ(through_plugin("nvidia.com/gpu", "nvidia1/vgpu0"), kBoth);
  EXPECT_EQ(through_plugin("nvidia.com/gpu", "nvidia10"), kNeither);
  EXPECT_EQ(holds_up({.claimed_gpus = {"gpu-1"}}), std::pair(false, true));
  EXPECT_EQ(holds_up({.claimed_gpus = {"gpu-10"}}), kNeither);

  gpu.mig_enabled = true;
  gpu.mig_profiles = {{.id = 20, .name = "1g.5gb+me", .placements = {{0, 1}}}};
  EXPECT_EQ(through_plugin("nvidia.com/mig-1g.5gb.me", "MIG-b"), kOnlyDra);
  EXPECT_EQ(through_plugin("nvidia.com/gpu", "MIG-b"), kBoth);
}

}  // namespace
}  // namespace berth::agent::plugin
