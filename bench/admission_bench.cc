// Admission in the engine alone. docs/admission.md explains each figure.

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <chrono>
#include <deque>
#include <string>
#include <utility>

#include "base/check.h"
#include "core/engine/engine.h"
#include "core/engine/test_objects.h"
#include "model/workload/pod_sets.h"

namespace berth::core::testing {
namespace {

api::PodGroup DescribedJob(int64_t number, int64_t shapes, Instant now) {
  constexpr int32_t kPodsOfAJob = 8;
  api::PodGroup group = MakeGroup(fmt::format("job{}", number), kPodsOfAJob, "default");
  group.meta.created = now;
  const std::string pod = fmt::format(
      R"({{"spec":{{"schedulerName":"berth","resourceClaims":[{{"name":"gpu","resourceClaimTemplateName":"one"}}],)"
      R"("containers":[{{"resources":{{"requests":{{"cpu":"{}m"}}}}}}]}}}})",
      1000 + (number % shapes));
  group.meta.annotations[std::string(workload::kPodSets)] =
      workload::EncodePodSets({{.count = kPodsOfAJob, .pod = pod}}).value();
  return group;
}

// Admitted Jobs fill 100 nodes, and range(0) more of range(1) shapes wait. One goes, the next is admitted, another is
// submitted, and a report is taken. The counter is how many groups' statuses that changes.
void AdmitFromALongLine(benchmark::State& state) {
  constexpr int kNodes = 100;
  Engine engine;
  Instant now{std::chrono::sys_days(std::chrono::year(2030) / 1 / 1)};
  engine.Put(MakeClass());
  engine.Put(api::ResourceClaimTemplate{.meta = MetaNamed("one", "default"), .spec = MakeClaim("one", 1, "H").spec});
  for (int i = 0; i < kNodes; ++i) {
    engine.Put(MakeNode(fmt::format("n{}", i), 96, 0));
    engine.Put(MakeSlice(fmt::format("n{}", i), "HHHHHHHH"));
  }
  int64_t submitted = 0;
  const auto submit = [&] { engine.Put(DescribedJob(submitted++, state.range(1), now += Duration(1))); };
  StringMap<api::PodGroupStatus> statuses;
  std::deque<api::Ref> admitted;
  const auto decide = [&] {
    (void)engine.Decide(now);
    int64_t changed = 0;
    for (const GroupReport& each : engine.TakeReport().groups) {
      if (std::exchange(statuses[each.group.ref.name], each.status) == each.status) continue;
      ++changed;
      if (each.status.phase == "Inqueue") admitted.push_back(each.group.ref);
    }
    return changed;
  };
  while (submitted < kNodes + state.range(0)) submit();
  decide();
  int64_t changed = 0;
  for (auto _ : state) {
    Check(admitted.size() == kNodes, "admitted Jobs fill the nodes");
    engine.Erase(api::PodGroup{.meta = MetaNamed(admitted.front().name, "default")});
    admitted.pop_front();
    submit();
    changed += decide();
  }
  state.counters["statuses"] = benchmark::Counter(static_cast<double>(changed), benchmark::Counter::kAvgIterations);
}
BENCHMARK(AdmitFromALongLine)->Args({50, 20})->Args({5000, 20})->Args({5000, 5000})->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace berth::core::testing
