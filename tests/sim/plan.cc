#include "sim/plan.h"

#include <fmt/format.h>

namespace berth::sim {
namespace {

using namespace std::chrono_literals;

template <typename T>
std::vector<T> SomeOf(Chance& chance, std::initializer_list<T> all) {
  std::vector<T> some;
  while (some.empty()) {
    for (const T& each : all) {
      if (chance.OneIn(2)) some.push_back(each);
    }
  }
  return some;
}

scheduler::Config DrawConfig(Chance& chance) {
  using enum core::Policy::Reclaim;
  using enum core::Policy::Placement;
  scheduler::Config config;
  config.reclaim = chance.OneOf({kOnDemand, kOnDemand, kStrict, kOff});
  config.placement = chance.OneOf({kPack, kBestFit, kSpread});
  config.broken_gang_timeout = chance.OneOf({3s, 20s});
  config.reserve_after = chance.OneOf({5s, 3600s});
  config.admission_timeout = 30s;
  config.binding_timeout = 8s;
  // These would only list collections that stay empty.
  if (!chance.OneIn(8)) config.controllers_off = {"cleanup", "computeDomains", "profiles"};
  return config;
}

Amounts DrawBounds(Chance& chance, int least, int most) {
  Amounts bounds{};
  for (int& each : bounds) each = chance.OneIn(2) ? chance.Between(least, most) : -1;
  if (bounds[kCpus] > 0) bounds[kCpus] += 2;
  return bounds;
}

std::vector<QueuePlan> DrawQueues(Chance& chance) {
  constexpr Amounts kUnstated = {-1, -1, -1};
  std::vector<QueuePlan> queues;
  const bool nested = chance.OneIn(3);
  if (nested) queues.push_back({.name = "team", .ceiling = DrawBounds(chance, 3, 6), .deserved = kUnstated});
  for (const char* name : {"a", "b"}) {
    QueuePlan queue{.name = name, .parent = nested ? "team" : "", .ceiling = kUnstated, .deserved = kUnstated};
    if (chance.OneIn(2)) queue.ceiling = DrawBounds(chance, 2, 5);
    if (chance.OneIn(2)) queue.deserved = DrawBounds(chance, 1, 2);
    queues.push_back(std::move(queue));
  }
  return queues;
}

std::vector<Work> DrawWorks(Chance& chance) {
  using enum Work::Kind;
  using enum Work::Gpus;
  const auto kinds = SomeOf(chance, {kLonePods, kPodGroup, kLabelledGang, kVolcanoJob, kVolcanoJob, kSuspendedJob});
  const auto gpus = SomeOf(chance, {kNone, kPlugin, kTemplate, kTemplate, kSharedClaim, kExtended});
  std::vector<Work> works(chance.Between(2, 4));
  for (size_t i = 0; i < works.size(); ++i) {
    Work& work = works[i];
    work.name = fmt::format("w{}", i);
    work.kind = chance.AnyOf(kinds);
    work.queue = chance.OneOf({"a", "a", "b"});
    work.size = chance.OneOf({1, 2, 2, 2, 3, 3});
    work.minimum = chance.OneIn(3) ? chance.Between(1, work.size) : work.size;
    if (work.kind == kLonePods) work.minimum = 1;
    work.cpus = chance.Between(1, 2);
    work.gpus = chance.AnyOf(gpus);
    work.gpu_count = chance.OneOf({1, 1, 2});
    work.urgent = chance.OneIn(3);
    work.has_budget = chance.OneIn(10);
    work.states_min_resources = chance.OneIn(3);
    work.reaction = chance.OneOf({"", "", "RestartJob", "RestartJob", "RestartTask", "RestartPod", "AbortJob"});
    work.replaces_pods = !chance.OneIn(5);
  }
  return works;
}

Odds DrawOdds(Chance& chance) {
  const auto odds = [&chance](int often, int seldom) { return chance.OneOf({0, 0, often, seldom}); };
  return {.refusal = odds(5, 20),
          .lost_reply = odds(4, 15),
          .late_write = odds(6, 20),
          .conflict = odds(4, 15),
          .interference = odds(10, 30),
          .crash = odds(15, 40),
          .repeat = odds(4, 20)};
}

void AddRogues(Chance& chance, Plan& plan) {
  using enum Work::Shield;
  plan.rogues = true;
  plan.reclaim_delay = chance.OneOf({3s, 15s, 45s});
  if (chance.OneIn(6)) plan.reclaim_delay.reset();
  plan.config.max_reclaim_delay.emplace(plan.reclaim_delay);
  for (QueuePlan& queue : plan.queues) {
    if (queue.name == "team") continue;
    queue.deserved = {chance.Between(0, 3), chance.Between(0, 1), chance.Between(0, 1)};
    queue.caps_memory = true;
  }
  plan.queues.push_back({.name = kRivalQueue, .ceiling = {-1, -1, -1}});
  for (Work& work : plan.works) {
    work.shield = chance.OneOf({kNone, kNone, kNotPreemptable, kSystemPriority, kCooldown, kLongGrace});
    if (chance.OneIn(4)) work.has_budget = work.tight_budget = true;
    if (chance.OneIn(10)) work.queue = kRivalQueue;
  }
}

void AddBigJobs(Chance& chance, Plan& plan) {
  plan.big_jobs = true;
  plan.config.reserve_after = 5s;
  if (chance.OneIn(2)) plan.config.rebalance_after.emplace(10s);
  for (Work& work : plan.works) {
    work.movable = !chance.OneIn(3);
    work.notice = chance.OneOf({0, 2, 12});
    work.saves = chance.OneIn(2);
  }
}

}  // namespace

Plan Plan::Draw(Chance& chance) {
  Plan plan{.config = DrawConfig(chance)};
  plan.nodes.resize(chance.OneOf({2, 2, 2, 2, 3, 3, 4, 5}));
  // More nodes are smaller ones, so that there is seldom room for all.
  const int most = plan.nodes.size() > 2 ? 2 : 3;
  for (Amounts& node : plan.nodes)
    node = {chance.Between(2, 2 * most), chance.Between(0, most), chance.Between(1, most)};
  plan.binding_conditions = chance.OneIn(6);
  plan.queues = DrawQueues(chance);
  plan.works = DrawWorks(chance);
  plan.storm = chance.OneOf({2s, 8s, 25s});
  plan.mishaps = chance.Between(1, 9);
  plan.odds = DrawOdds(chance);
  plan.latency = chance.OneOf({2ms, 30ms, 300ms});
  plan.watch_lag = chance.OneOf({2ms, 100ms, 1500ms});
  plan.cluster_lag = chance.OneOf({10ms, 300ms, 2000ms});
  plan.drains = chance.OneIn(3);
  if (chance.OneIn(3)) AddRogues(chance, plan);
  if (chance.OneIn(3)) AddBigJobs(chance, plan);
  return plan;
}

}  // namespace berth::sim
