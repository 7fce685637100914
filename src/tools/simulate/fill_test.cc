#include "tools/simulate/fill.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>

namespace berth::simulate {
namespace {

using Placement = core::Policy::Placement;

struct OpenbLists {
  std::vector<OpenbNode> nodes;
  std::vector<OpenbPod> pods;
};

// A little more demand than the nodes have GPUs.
OpenbLists RandomLists(unsigned seed) {
  std::mt19937 random(seed);
  const auto one_of = [&](const std::vector<int64_t>& values) { return values[random() % values.size()]; };
  OpenbLists lists;
  int64_t room = 0;
  for (int i = 0; i < 60; ++i) {
    lists.nodes.push_back({.name = fmt::format("n{}", i),
                           .cpu_milli = one_of({48'000, 96'000}),
                           .memory_mib = 256'000,
                           .gpus = one_of({0, 2, 4, 8, 8}),
                           .model = i % 3 == 0 ? "T\"4" : "G2"});
    room += lists.nodes.back().gpus * kWholeGpu;
  }
  while (room > 0) {
    OpenbPod pod{.name = fmt::format("p{}", lists.pods.size()),
                 .gpus = one_of({0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 4})};
    pod.gpu_milli =
        pod.gpus == 1 ? one_of({230, 320, 470, 650, 810, 1000}) : std::min<int64_t>(pod.gpus, 1) * kWholeGpu;
    pod.cpu_milli = one_of({2000, 4000, 12'000});
    pod.memory_mib = one_of({4000, 30'000});
    if (pod.gpus > 0 && random() % 8 == 0) pod.models = {"T\"4"};
    room -= pod.demand();
    lists.pods.push_back(pod);
  }
  return lists;
}

// Checks each placement by plain arithmetic, and returns the GPUs allocated in thousandths.
int64_t Referee(const OpenbLists& lists, const std::vector<FillPlacement>& placements) {
  std::map<std::string, std::pair<OpenbNode, std::vector<int64_t>>> left;
  for (const OpenbNode& node : lists.nodes) left[node.name] = {node, std::vector<int64_t>(node.gpus, kWholeGpu)};
  int64_t allocated = 0;
  for (size_t i = 0; i < placements.size(); ++i) {
    const OpenbPod& pod = lists.pods[i];
    const auto fits = [&](const auto& entry) {
      const auto& [node, gpus] = entry.second;
      return node.cpu_milli >= pod.cpu_milli && node.memory_mib >= pod.memory_mib &&
             (pod.models.empty() || pod.models.front() == node.model) &&
             std::ranges::count_if(gpus, [&](int64_t free) { return free >= pod.gpu_milli; }) >= pod.gpus;
    };
    if (placements[i].node.empty()) {
      EXPECT_FALSE(std::ranges::any_of(left, fits)) << pod.name << " was dropped";
      continue;
    }
    EXPECT_TRUE(fits(*left.find(placements[i].node))) << pod.name;
    EXPECT_EQ(std::ssize(placements[i].gpus), pod.gpus) << pod.name;
    auto& [node, gpus] = left.at(placements[i].node);
    node.cpu_milli -= pod.cpu_milli;
    node.memory_mib -= pod.memory_mib;
    for (const int64_t gpu : placements[i].gpus) EXPECT_GE(gpus.at(gpu) -= pod.gpu_milli, 0) << pod.name;
    allocated += pod.demand();
  }
  return allocated;
}

TEST(Fill, EveryPolicyPlacesWhatFitsAndPackingPlacesTheMost) {
  std::map<Placement, int64_t> allocated;
  for (unsigned seed = 0; seed < 5; ++seed) {
    const OpenbLists lists = RandomLists(seed);
    for (const Placement placement : {Placement::kPack, Placement::kBestFit, Placement::kSpread}) {
      allocated[placement] += Referee(lists, Fill(lists.nodes, lists.pods, {.placement = placement}));
    }
  }
  EXPECT_GT(allocated[Placement::kPack], allocated[Placement::kBestFit]);
  EXPECT_GT(allocated[Placement::kBestFit], allocated[Placement::kSpread]);
}

TEST(Fill, NoPlacementDependsOnLaterPodsOrOnTheOrderOfNodes) {
  OpenbLists lists = RandomLists(7);
  const std::vector<FillPlacement> all = Fill(lists.nodes, lists.pods, {});
  lists.pods.resize(lists.pods.size() / 2);
  std::ranges::reverse(lists.nodes);
  EXPECT_EQ(PlacementsCsv(lists.pods, Fill(lists.nodes, lists.pods, {})), PlacementsCsv(lists.pods, all));
}

Result<std::vector<OpenbPod>> PodsFrom(const std::string& rows) {
  const std::string path = ::testing::TempDir() + fmt::format("openb-{}.csv", std::random_device()());
  std::ofstream(path) << "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n" << rows;
  Result<std::vector<OpenbPod>> pods = ReadOpenbPods(path);
  std::filesystem::remove(path);
  return pods;
}

TEST(Fill, WritesARowForEachPod) {
  const auto pods = PodsFrom("a,1000,1,2,1000,\nb,1000,1,1,500,X|Y|X\nc,1000,1,0,0,X\nd,1000,1,33,1000,\n").value();
  const std::vector<OpenbNode> nodes = {{.name = "n", .cpu_milli = 8000, .memory_mib = 8, .gpus = 3, .model = "Y"}};
  EXPECT_EQ(PlacementsCsv(pods, Fill(nodes, pods, {})), "pod,node,gpus\na,n,0|1\nb,n,2\nc,n,\nd,,\n");
}

TEST(Openb, AnErrorNamesTheColumn) {
  const std::vector<std::pair<std::string, std::string>> cases = {{"a,1,1,1,1001,\n", "gpu_milli"},
                                                                  {"a,1,1,1,0,\n", "gpu_milli"},
                                                                  {"a,-1,1,0,0,\n", "cpu_milli"},
                                                                  {"a,1,1,0,0,\na,1,1,0,0,\n", "name"}};
  for (const auto& [rows, column] : cases) {
    const Result<std::vector<OpenbPod>> pods = PodsFrom(rows);
    ASSERT_FALSE(pods) << rows;
    EXPECT_THAT(pods.error().message, ::testing::HasSubstr(column));
  }
}

}  // namespace
}  // namespace berth::simulate
