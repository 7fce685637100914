#include <fmt/core.h>
#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <random>
#include <string>
#include <vector>

#include "model/devices/product.h"
#include "model/devices/test_world.h"

namespace berth::devices::testing {
namespace {

const std::string kNet = "dra.net";

// A character of each string for each device, with "." for none. The attributes are spelled as `driver` has them.
std::vector<api::Device> Wired(const std::string& driver, const std::string& islands, const std::string& roots,
                               const std::string& numa) {
  std::vector<api::Device> devices(islands.size());
  for (size_t i = 0; i < devices.size(); ++i) {
    StringMap<api::Attribute>& attributes = devices[i].attributes;
    devices[i].name = fmt::format("{}{}", driver == kGpu ? "g" : "n", i);
    if (islands[i] != '.') attributes["berth.dev/nvlinkIsland"] = int64_t{islands[i] - '0'};
    if (roots[i] != '.') attributes["resource.kubernetes.io/pcieRoot"] = fmt::format("pci0000:{}", roots[i]);
    attributes[driver == kGpu ? "resource.kubernetes.io/numaNode" : "numaNode"] =
        int64_t{numa[i] == '.' ? -1 : numa[i] - '0'};
  }
  return devices;
}

class WiredNode {
 public:
  WiredNode(std::vector<api::Device> gpus, std::vector<api::Device> nics = {}) {
    World{.classes = {MakeClass(kGpu), MakeClass(kNet)},
          .slices = {MakeSlice(kGpu, "n0", std::move(gpus)), MakeSlice(kNet, "n0", std::move(nics))}}
        .Fill(inventory_);
  }

  void Hold(size_t gpu) {
    inventory_.Take({.results = {{.driver = kGpu, .pool = "n0", .device = fmt::format("g{}", gpu)}}});
  }

  // Takes them, with the NICs in a claim of their own.
  std::string Give(int64_t gpus, int64_t nics = 0, std::vector<api::DeviceConstraint> constraints = {}) {
    std::vector<api::ClaimSpec> claims = {
        {.requests = {Exactly("gpu", {.device_class = kGpu, .count = gpus})}, .constraints = std::move(constraints)}};
    if (nics > 0) claims.push_back({.requests = {Exactly("nic", {.device_class = kNet, .count = nics})}});
    const Result<Solution, Shortfall> solution = AllocateSpecs(inventory_, claims);
    if (!solution) return solution.error().text;
    std::string names;
    for (const api::Allocation& allocation : solution->allocations) {
      inventory_.Take(allocation);
      for (const api::DeviceResult& result : allocation.results) names += (names.empty() ? "" : " ") + result.device;
    }
    return names;
  }

 private:
  Inventory inventory_;
};

TEST(Connection, AnIslandCountsForMoreThanARootAndARootForMoreThanANumaNode) {
  EXPECT_EQ(WiredNode(Wired(kGpu, "0120", "aabc", "0001")).Give(2), "g0 g3");
  EXPECT_EQ(WiredNode(Wired(kGpu, "....", "abcc", "0011")).Give(2), "g2 g3");
  EXPECT_EQ(WiredNode(Wired(kGpu, "....", "....", "01.1")).Give(2), "g1 g3");
  EXPECT_EQ(WiredNode(Wired(kGpu, "....", "....", "..11")).Give(2), "g2 g3");
}

TEST(Connection, TheBestSetsStayFree) {
  WiredNode node(Wired(kGpu, "00001111", "aabbccdd", "00001111"));
  node.Hold(6);
  EXPECT_EQ(node.Give(1), "g7");
  EXPECT_EQ(node.Give(2), "g4 g5");
  EXPECT_EQ(node.Give(4), "g0 g1 g2 g3");
}

TEST(Connection, ASetThatMustSpanIslandsSpansTheFewest) {
  EXPECT_EQ(WiredNode(Wired(kGpu, "01223333", "........", "........")).Give(6), "g2 g3 g4 g5 g6 g7");
}

TEST(Connection, AGpuGoesBesideItsNic) {
  WiredNode node(Wired(kGpu, "0000", "abcd", "0011"), Wired(kNet, "..", "db", "10"));
  EXPECT_EQ(node.Give(1), "g0") << "a pod without a NIC leaves the GPUs that have one";
  EXPECT_EQ(node.Give(1, 1), "g1 n1");
  EXPECT_EQ(node.Give(1, 1), "g3 n0");
}

TEST(Connection, EachGpuGetsAFunctionOfItsOwnNic) {
  WiredNode node(Wired(kGpu, "0101", "abcd", "0011"), Wired(kNet, "........", "aabbccdd", "00001111"));
  EXPECT_EQ(node.Give(2, 2), "g0 g2 n0 n4");
}

TEST(Connection, NicsFollowTheGpusWhereThereAreTooManySetsToTry) {
  const std::string none(20, '.');
  const std::string roots = "abcdefghijklmnopqrst";
  WiredNode node(Wired(kGpu, none, roots, none), Wired(kNet, none, roots, none));
  for (size_t gpu = 0; gpu < 12; ++gpu) node.Hold(gpu);
  const std::string given = node.Give(8, 8);
  for (int nic = 12; nic < 20; ++nic) EXPECT_TRUE(given.contains(fmt::format("n{}", nic))) << given;
}

TEST(Connection, ConstraintsComeFirst) {
  const api::DeviceConstraint apart{.kind = api::DeviceConstraint::Kind::kDistinct,
                                    .attribute = "resource.kubernetes.io/pcieRoot"};
  EXPECT_EQ(WiredNode(Wired(kGpu, "0011", "aabc", "0000")).Give(2, 0, {apart}), "g2 g3");
}

// For the islands, roots and NUMA nodes in turn, how many pairs of the set share one.
std::array<int, 3> PairsWithin(unsigned set, const std::array<std::string, 3>& wiring) {
  std::array<int, 3> pairs{};
  for (size_t level = 0; level < wiring.size(); ++level) {
    const std::string& parts = wiring.at(level);
    for (size_t a = 0; a < parts.size(); ++a) {
      for (size_t b = 0; b < a; ++b) {
        pairs.at(level) += ((set >> a) & (set >> b) & 1U) != 0 && parts[a] == parts[b] && parts[a] != '.' ? 1 : 0;
      }
    }
  }
  return pairs;
}

TEST(Connection, NoOtherSetIsBetterOrLeavesBetter) {
  constexpr unsigned kAll = 0xff;
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::array<std::string, 3> wiring;
    for (std::string& parts : wiring) {
      while (parts.size() < 8) parts += ".012"[random() % 4];
    }
    WiredNode node(Wired(kGpu, wiring[0], wiring[1], wiring[2]));
    const unsigned half = random();
    const unsigned free = ((half | random()) & kAll) | 1U;
    for (size_t i = 0; i < 8; ++i) {
      if (((free >> i) & 1U) == 0) node.Hold(i);
    }
    const int count = 1 + static_cast<int>(random() % std::popcount(free));
    unsigned given = 0;
    for (const char c : node.Give(count)) given |= c >= '0' && c <= '7' ? 1U << (c - '0') : 0;
    ASSERT_EQ(std::popcount(given & free), count) << seed;
    const auto worth = [&](unsigned set) {
      return std::pair(PairsWithin(set, wiring), PairsWithin(free & ~set, wiring));
    };
    for (unsigned set = 0; set <= kAll; ++set) {
      if ((set & ~free) != 0 || std::popcount(set) != count) continue;
      ASSERT_LE(worth(set), worth(given)) << seed;
    }
  }
}

TEST(Product, ModelsMatchByWholeWordsInAnySpelling) {
  EXPECT_TRUE(IsOfModel(AsWords("NVIDIA-A100-SXM4-80GB"), AsWords("a100")));
  EXPECT_TRUE(IsOfModel(AsWords("NVIDIA-H100-80GB-HBM3"), AsWords("NVIDIA H100 80GB")));
  EXPECT_FALSE(IsOfModel(AsWords("NVIDIA-A100-SXM4-80GB"), AsWords("A10")));
  EXPECT_TRUE(NamesModel(AsWords("productName.contains('H100')"), AsWords("NVIDIA H100 80GB")));
  EXPECT_FALSE(NamesModel(AsWords("device.driver == 'gpu.nvidia.com'"), AsWords("NVIDIA H100 80GB")));
}

}  // namespace
}  // namespace berth::devices::testing
