#include "scheduler/meters.h"

#include <algorithm>

#include "k8s/runtime/series.h"

namespace berth::scheduler {
namespace {

constexpr live::Metric kDecisionLatency = {"volcano_e2e_scheduling_latency_milliseconds",
                                           "How long one round of decisions took."};
constexpr live::Metric kPodLatency = {"volcano_task_scheduling_latency_milliseconds",
                                      "The time from a pod's creation to its binding."};
constexpr live::Metric kEvictionPlans = {"volcano_eviction_transactions_total",
                                         "Decisions to evict one or more pods for the sake of a gang."};
constexpr live::Metric kBindingOutcomes = {"berth_bindings_total", "Placed pods, by whether they were then bound."};
constexpr live::Metric kEvictedPods = {"berth_evictions_total", "Evicted pods."};
constexpr live::Metric kRefusedEvictions = {"berth_evictions_refused_total", "Evictions that the API server refused."};
constexpr live::Metric kCollisions = {"berth_device_collisions_total",
                                      "Pairs of claims that were given the same device, counter or capacity."};

struct Meters {
  live::Histogram decision{kDecisionLatency, {0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000, 10'000}};
  live::Histogram pod{kPodLatency,
                      {500, 1000, 2000, 5000, 15'000, 60'000, 300'000, 900'000, 3'600'000, 14'400'000, 86'400'000},
                      {{"stage", "Bound"}}};
  live::Counter bound{kBindingOutcomes, {{"result", "bound"}}};
  live::Counter failed{kBindingOutcomes, {{"result", "failed"}}};
  live::Counter preemptions{kEvictionPlans, {{"action", "preempt"}}};
  live::Counter reclaims{kEvictionPlans, {{"action", "reclaim"}}};
  live::Counter refused{kRefusedEvictions};
  live::Counter repaired{kCollisions, {{"outcome", "repaired"}}};
  live::Counter unrepaired{kCollisions, {{"outcome", "unrepaired"}}};
};

const Meters& TheMeters() {
  static const Meters meters;
  return meters;
}

}  // namespace

void StartMeters() {
  TheMeters();
  for (const char* reason : {"Reclaimed", "Preempted", "GangReleased", "RunTimeExceeded", "DeviceCollision",
                             "Rebalanced", "Yielded", "Moved", "Overstayed", "Booked"}) {
    live::Count(kEvictedPods, {{"reason", reason}}, 0);
  }
}

void MeterDecision(std::chrono::duration<double, std::milli> took) { TheMeters().decision.Add(took.count()); }

void MeterBound(Duration age) {
  TheMeters().bound.Add();
  TheMeters().pod.Add(static_cast<double>(std::max(age, Duration::zero()).count()));
}

void MeterBindingFailed() { TheMeters().failed.Add(); }

void MeterEvictionPlan(const core::EvictionPlan& plan) {
  const auto has = [&plan](std::string_view reason) {
    return std::ranges::any_of(plan.evictions, [reason](const core::Eviction& each) { return each.reason == reason; });
  };
  if (has("Reclaimed")) TheMeters().reclaims.Add();
  if (has("Preempted")) TheMeters().preemptions.Add();
}

void MeterEvicted(std::string_view reason) { live::Count(kEvictedPods, {{"reason", std::string(reason)}}); }

void MeterEvictionRefused() { TheMeters().refused.Add(); }

void MeterCollision(const core::Collision& collision) {
  (collision.repaired ? TheMeters().repaired : TheMeters().unrepaired).Add();
}

}  // namespace berth::scheduler
