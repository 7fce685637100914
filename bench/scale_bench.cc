// The engine with the largest cluster that Kubernetes supports, and with a tenth of it. docs/benchmarks.md explains
// each figure.

#include <benchmark/benchmark.h>
#include <malloc.h>

#include <chrono>
#include <ctime>
#include <memory>
#include <string>

#include "base/check.h"
#include "core/engine/test_fleet.h"

namespace berth::core::testing {
namespace {

using std::chrono::minutes;
using std::chrono::seconds;

constexpr Duration kRound = std::chrono::milliseconds(100);
// A job lasts 1,000 seconds on average.
constexpr size_t kRoundsPerLife = 10'000;
constexpr int kChurnSeconds = 20;

double HeapMebibytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd) / (1 << 20);
}

template <typename Work>
double CpuMilliseconds(const Work& work) {
  const std::clock_t start = std::clock();
  work();
  return 1000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

void Absorb(Fleet& fleet, bool late) {
  constexpr int kRounds = 4;
  fleet.Submit(late);
  for (int round = 0; round < kRounds; ++round) fleet.Step(seconds(1));
}

void Churn(Fleet& fleet) {
  size_t replaced = 0;
  for (size_t round = 1; round * kRound <= seconds(kChurnSeconds); ++round) {
    for (; replaced < round * fleet.jobs() / kRoundsPerLife; ++replaced) fleet.Replace();
    fleet.Step(kRound);
  }
}

// The phases follow one another on one cluster of range(0) nodes. Each counter that ends in _ms is CPU time.
void Scale(benchmark::State& state, bool flat) {
  const double heap_before = HeapMebibytes();
  std::unique_ptr<Fleet> fleet;
  std::unique_ptr<Engine> stopped;
  const auto phase = [&](const std::string& name, const auto& work) {
    state.counters[name + "_ms"] = CpuMilliseconds(work);
  };
  for (auto _ : state) {
    fleet = std::make_unique<Fleet>(state.range(0), flat);
    phase("1_backlog", [&] { Absorb(*fleet, false); });
    phase("2_reclaim", [&] { Absorb(*fleet, true); });
    // By then the first in line reserves room against its equals.
    phase("3_retry_all", [&] { fleet->Step(minutes(11)); });
    phase("4_churn", [&] { Churn(*fleet); });
    state.counters["4_churn_ms"] /= kChurnSeconds;
    state.counters["heap_mib"] = HeapMebibytes() - heap_before;
    phase("5_cordon", [&] {
      fleet->Cordon(0, true);
      fleet->Step(kRound);
    });
    phase("6_overview", [&] { benchmark::DoNotOptimize(fleet->engine().Describe(fleet->now())); });
    phase("7_restart", [&] {
      stopped = fleet->Restart();
      fleet->Step(kRound);
    });
  }
  Check(fleet->engine().Audit().empty(), "the ledger adds up");
  state.counters["pods"] = static_cast<double>(fleet->CountPods(false));
  state.counters["waiting"] = static_cast<double>(fleet->CountPods(true));
  state.counters["evicted"] = static_cast<double>(fleet->evictions());
}
void Sizes(benchmark::internal::Benchmark* cases) {
  cases->Arg(500)->Arg(5000)->Arg(25'000)->Iterations(1)->Unit(benchmark::kSecond);
}
BENCHMARK_CAPTURE(Scale, tree, false)->Apply(Sizes);
BENCHMARK_CAPTURE(Scale, flat, true)->Apply(Sizes);

}  // namespace
}  // namespace berth::core::testing
