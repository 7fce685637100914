// The engine alone, with no API server. docs/benchmarks.md explains each figure.

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/check.h"
#include "core/engine/engine.h"
#include "core/engine/test_objects.h"

namespace berth::core::testing {
namespace {

constexpr int kGpusPerNode = 8;
constexpr Instant kStart{std::chrono::sys_days(std::chrono::year(2030) / 1 / 1)};

enum class Gpus : uint8_t { kPlugin, kDra };

std::string NodeName(int64_t index) { return fmt::format("n{}", index); }

// An engine with nodes of eight GPUs, and the little of an API server that it takes to keep it going.
class Bench {
 public:
  // If `unlike`, no two nodes have the same memory.
  Bench(Gpus gpus, int64_t nodes, bool unlike = false) : gpus_(gpus) {
    engine_.Put(MakeClass());
    for (int64_t i = 0; i < nodes; ++i) {
      api::Node node = MakeNode(NodeName(i), 96, gpus == Gpus::kPlugin ? kGpusPerNode : 0);
      if (unlike) node.allocatable["memory"] += Quantity::Units(i);
      engine_.Put(std::move(node));
      if (gpus == Gpus::kDra) engine_.Put(MakeSlice(NodeName(i), std::string(kGpusPerNode, 'H')));
    }
  }

  void AddQueue(const std::string& name, int64_t deserved) {
    const std::string& key = gpus_ == Gpus::kDra ? kDraGpu : kGpu;
    engine_.Put(api::Queue{.meta = MetaNamed(name), .spec = {.deserved = {{key, Quantity::Units(deserved)}}}});
  }

  void AddPod(const std::string& name, const std::string& group, Quantity cpu, int64_t gpus) {
    api::Pod pod = MakePod(name, group, 0, gpus_ == Gpus::kPlugin ? gpus : 0);
    pod.spec.containers[0].requests["cpu"] = cpu;
    pod.meta.created = now_;
    if (gpus_ == Gpus::kDra && gpus > 0) {
      pod.spec.claims = {{.name = "gpu", .claim_name = name}};
      engine_.Put(MakeClaim(name, gpus, "H"));
    }
    engine_.Put(std::move(pod));
  }

  // Leaves only as many GPUs free on each node as `free` says, under pods that may be moved.
  void Fragment(int64_t nodes, const std::function<int64_t(int64_t node)>& free) {
    for (int64_t node = 0; node < nodes; ++node) {
      for (int64_t left = kGpusPerNode - free(node), size = 0; left > 0; left -= size) {
        size = std::min(left, 1 + ((node + left) % 2));
        const std::string name = fmt::format("old-{}-{}", node, left);
        AddPod(name, "", Quantity::Units(1), size);
        api::Pod pod = *engine_.FindPod(MetaNamed(name, "default").key());
        pod.spec.node_rules.selector["kubernetes.io/hostname"] = NodeName(node);
        engine_.Put(pod);
        Check(Confirm(Decide()) == 1, "the small pod starts");
        pod = *engine_.FindPod(pod.meta.key());
        pod.spec.node_rules.selector.clear();
        pod.meta.annotations["berth.dev/movable"] = "true";
        pod.meta.controller = {.kind = "ReplicaSet", .name = name, .uid = name + "-set"};
        engine_.Put(std::move(pod));
      }
    }
  }

  void AddGang(const std::string& name, const std::string& queue, int32_t pods, int32_t minimum, Quantity cpu,
               int64_t gpus) {
    api::PodGroup group = MakeGroup(name, minimum, queue);
    group.meta.created = now_;
    engine_.Put(std::move(group));
    for (int32_t i = 0; i < pods; ++i) AddPod(fmt::format("{}-{}", name, i), name, cpu, gpus);
  }

  void Remove(const std::string& name) {
    engine_.Erase(api::Pod{.meta = MetaNamed(name, "default")});
    if (gpus_ == Gpus::kDra) engine_.Erase(api::ResourceClaim{.meta = MetaNamed(name, "default")});
  }

  [[nodiscard]] std::string NodeOf(const api::Ref& pod) const { return engine_.FindPod(pod.key())->spec.node_name; }

  Effects Decide(Duration later = Duration(1)) { return engine_.Decide(now_ += later); }

  // Shows the engine its bindings, as the watch would. Returns how many there were.
  size_t Confirm(const Effects& effects) {
    size_t count = 0;
    for (const Start& start : effects.starts) {
      for (const Binding& binding : start.bindings) {
        api::Pod pod = *engine_.FindPod(binding.pod.key());
        pod.spec.node_name = binding.node;
        for (const ClaimUse& use : binding.claims) {
          api::ResourceClaim claim = *engine_.FindClaim(use.claim.key());
          claim.allocation = *use.allocation;
          claim.reserved_for = {{.resource = "pods", .name = pod.meta.name, .uid = pod.meta.uid}};
          engine_.Put(std::move(claim));
        }
        engine_.Put(std::move(pod));
        ++count;
      }
    }
    return count;
  }

  // Starts what can start, and lets the engine come to rest.
  size_t Settle() {
    const size_t started = Confirm(Decide());
    (void)Decide(std::chrono::seconds(2));
    (void)engine_.TakeReport();
    return started;
  }

 private:
  Gpus gpus_;
  Engine engine_;
  Instant now_ = kStart;
};

// One pod's whole life, a thousand a second: it arrives, is placed and bound, and the oldest of `running` ends.
void Churn(benchmark::State& state, Bench& bench, std::deque<std::string> running, bool mixed) {
  int64_t next = 0;
  for (auto _ : state) {
    running.push_back(fmt::format("new{}", ++next));
    bench.AddPod(running.back(), "", Quantity::Units(mixed ? 1 + (next * 7 % 11) : 1), 1);
    Check(bench.Confirm(bench.Decide()) == 1, "the new pod starts");
    bench.Remove(running.front());
    running.pop_front();
  }
}

// A half-full cluster of range(0) nodes.
void PlaceOnePod(benchmark::State& state, Gpus gpus, bool unlike = false) {
  Bench bench(gpus, state.range(0), unlike);
  std::deque<std::string> running;
  for (int64_t i = 0; i < state.range(0) * kGpusPerNode / 2; ++i) {
    running.push_back(fmt::format("old{}", i));
    bench.AddPod(running.back(), "", Quantity::Units(1 + (i * 7 % 11)), 1);
  }
  bench.Settle();
  Churn(state, bench, std::move(running), true);
}
BENCHMARK_CAPTURE(PlaceOnePod, plugin, Gpus::kPlugin)->Arg(500)->Arg(5000)->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(PlaceOnePod, dra, Gpus::kDra)->Arg(500)->Arg(5000)->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(PlaceOnePod, plugin_unlike, Gpus::kPlugin, true)->Arg(5000)->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(PlaceOnePod, dra_unlike, Gpus::kDra, true)->Arg(5000)->Unit(benchmark::kMicrosecond);

// 1,000 nodes with one node's GPUs free, beside range(0) gangs that need two nodes. They are of range(1) shapes.
void PlaceBesideStuckGangs(benchmark::State& state, Gpus gpus) {
  constexpr int kNodes = 1000;
  Bench bench(gpus, kNodes);
  bench.AddGang("old", "default", (kNodes - 1) * kGpusPerNode, 1, Quantity::Units(1), 1);
  bench.Settle();
  for (int64_t i = 0; i < state.range(0); ++i) {
    bench.AddGang(fmt::format("stuck{}", i), "default", 2, 2, Quantity::Millis(1000 + (i % state.range(1))),
                  kGpusPerNode);
  }
  Check(bench.Settle() == 0, "no stuck gang starts");
  bench.AddPod("first", "", Quantity::Units(1), 1);
  bench.Settle();
  Churn(state, bench, {"first"}, false);
}
void StuckCases(benchmark::internal::Benchmark* cases) {
  // A fixed count keeps the run under the ten minutes after which the first gang would reserve the free node.
  cases->Args({0, 1})->Args({10'000, 20})->Args({10'000, 10'000})->Iterations(125'000)->Unit(benchmark::kMicrosecond);
}
BENCHMARK_CAPTURE(PlaceBesideStuckGangs, plugin, Gpus::kPlugin)->Apply(StuckCases);
BENCHMARK_CAPTURE(PlaceBesideStuckGangs, dra, Gpus::kDra)->Apply(StuckCases);

// One gang for half of 1,000 nodes, in pods of range(0) GPUs. If `full`, it must reclaim them from 8,000 one-GPU pods.
void HalfTheCluster(benchmark::State& state, Gpus gpus, bool full) {
  constexpr int kNodes = 1000;
  constexpr int kHalf = kNodes * kGpusPerNode / 2;
  const auto pods = static_cast<int32_t>(kHalf / state.range(0));
  std::unique_ptr<Bench> bench;
  for (auto _ : state) {
    state.PauseTiming();
    bench = std::make_unique<Bench>(gpus, kNodes);
    bench->AddQueue("a", kHalf);
    bench->AddQueue("b", kHalf);
    for (int i = 0; full && i < kNodes; ++i) {
      bench->AddGang(fmt::format("old{}", i), "a", kGpusPerNode, 4, Quantity::Units(1), 1);
    }
    // The gang's pods are read before the clock runs; its last pod completes it.
    bench->AddGang("big", "b", pods - 1, pods, Quantity::Units(1), state.range(0));
    bench->Settle();
    bench->AddPod("big-last", "big", Quantity::Units(1), state.range(0));
    state.ResumeTiming();
    const Effects effects = bench->Decide();
    Check(full ? effects.evictions.size() == 1 && effects.evictions[0].evictions.size() == kHalf
               : effects.starts.size() == 1,
          "the gang gets half the cluster");
  }
}
void HalfCases(benchmark::internal::Benchmark* cases) {
  cases->Arg(1)->Arg(8)->Iterations(5)->Unit(benchmark::kMillisecond);
}
BENCHMARK_CAPTURE(HalfTheCluster, plugin_place, Gpus::kPlugin, false)->Apply(HalfCases);
BENCHMARK_CAPTURE(HalfTheCluster, plugin_reclaim, Gpus::kPlugin, true)->Apply(HalfCases);
BENCHMARK_CAPTURE(HalfTheCluster, dra_place, Gpus::kDra, false)->Apply(HalfCases);
BENCHMARK_CAPTURE(HalfTheCluster, dra_reclaim, Gpus::kDra, true)->Apply(HalfCases);

// A fifth of the GPUs of 1,000 nodes are free, one or two on each, and a gang needs 64 whole nodes.
void Defragment(benchmark::State& state, Gpus gpus) {
  constexpr int kNodes = 1000;
  constexpr int kWanted = 64;
  Bench bench(gpus, kNodes);
  bench.Fragment(kNodes, [](int64_t node) { return node % 5 < 2 ? 1 : 2; });
  bench.AddGang("big", "default", kWanted, kWanted, Quantity::Units(1), kGpusPerNode);
  Check(bench.Settle() == 0, "the gang does not fit");
  Effects effects;
  for (auto _ : state) {
    effects = bench.Decide(std::chrono::minutes(11));
    if (effects.evictions.empty()) effects = bench.Decide(std::chrono::seconds(2));
  }
  Check(effects.evictions.size() == 1, "work is moved");
  std::set<std::string> emptied;
  for (const Eviction& each : effects.evictions[0].evictions) emptied.insert(bench.NodeOf(each.pod));
  state.counters["moved"] = static_cast<double>(effects.evictions[0].evictions.size());
  state.counters["from_nodes"] = static_cast<double>(emptied.size());
}
BENCHMARK_CAPTURE(Defragment, plugin, Gpus::kPlugin)->Iterations(1)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(Defragment, dra, Gpus::kDra)->Iterations(1)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace berth::core::testing
