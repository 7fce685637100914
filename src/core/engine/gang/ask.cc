#include "core/engine/gang/ask.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <map>

#include "core/engine/gang/readiness.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

// Of unlike elastic members, one stands for all.
Unit StepOf(const GangInfo& gang) {
  return gang.whole() ? Unit{*gang.waiting.begin()->second.pods.begin()} : NextPods(gang);
}

PodKind KindOf(int64_t count, std::shared_ptr<FeasibleNodes> feasible, const Amounts& requests, Quantity gpus) {
  return {.count = count,
          .feasible = std::move(feasible),
          .gpus = gpus,
          .cpu = workload::AmountOf(requests, workload::kCpu),
          .memory = workload::AmountOf(requests, workload::kMemory)};
}

}  // namespace

Ask NextAsk(Ledger& ledger, const GangInfo& gang) {
  Ask ask;
  Duration longest{};
  const auto note = [&](const std::optional<Duration>& limit) {
    longest = std::max(longest, limit.value_or(Duration::max()));
  };
  if (gang.phase == Phase::kQueued) {
    const Unit pods = StepOf(gang);
    ask.amounts = AskOf(ledger, pods, false);
    for (const Pod* pod : pods) {
      ask.gpus += pod->accelerators();
      note(pod->shape->key.run_limit);
    }
  } else if (gang.pod_sets) {
    for (const PodSets::Gist& gist : gang.pod_sets->gists) note(gist.run_limit);
  }
  if (gang.needs_admission()) {
    for (const auto& [key, least] : gang.min_resources) {
      const Quantity more = least - workload::AmountOf(ask.amounts, key);
      if (more.positive()) workload::AddTo(ask.amounts, {{.key = key, .value = more}});
    }
    ask.gpus = std::max(ask.gpus, AcceleratorsIn(ledger.names(), gang.min_resources).MilliValue());
  }
  const Duration most = MaxRunTime(*gang.queue).value_or(Duration::max());
  ask.declared = longest > Duration() && longest < most;
  if (ask.declared || most != Duration::max()) ask.limit = ask.declared ? longest : most;
  return ask;
}

Duration RoughTimeRun(const GangInfo& gang) {
  constexpr Duration kStep = std::chrono::minutes(10);
  return kStep *
         static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max(gang.metered.ran, Duration()) / kStep)));
}

std::vector<PodKind> KindsOfPods(Ledger& ledger, const GangInfo& gang) {
  std::vector<PodKind> kinds;
  if (gang.phase == Phase::kQueued) {
    std::map<uint64_t, size_t> by_shape;
    for (const Pod* pod : StepOf(gang)) {
      const Shape::Key& shape = pod->shape->key;
      const auto [entry, added] = by_shape.try_emplace(pod->shape->serial, kinds.size());
      if (added) kinds.push_back(KindOf(0, shape.feasible, shape.requests, Quantity::Millis(shape.accelerators)));
      ++kinds[entry->second].count;
    }
    return kinds;
  }
  const auto add = [&](int64_t count, FeasibleNodes::Key where, const Amounts& requests) {
    Quantity gpus = AcceleratorsIn(ledger.names(), requests);
    where.node_groups = NodeGroupsOf(*gang.queue);
    where.requests_accelerators = gpus.positive();
    for (const devices::DemandPtr& demand : where.demands) gpus += Quantity::Units(devices::NominalDevices(*demand));
    where.accelerated = gpus.positive();
    kinds.push_back(KindOf(count, ledger.Intern(where), requests, gpus));
  };
  if (gang.pod_sets && !gang.pod_sets->gists.empty()) {
    for (const PodSets::Gist& gist : gang.pod_sets->gists) {
      add(gist.count, {.rules = gist.rules, .demands = gist.demands}, gist.requests);
    }
    return kinds;
  }
  // Nothing more is known, so its pods are taken to be alike and to run anywhere.
  Amounts each = gang.min_resources;
  for (auto& [key, value] : each) value = Quantity::Nanos(value.nanos() / gang.spec.min_member);
  FeasibleNodes::Key anywhere;
  anywhere.rules.tolerations = {{.op = "Exists"}};
  add(gang.spec.min_member, std::move(anywhere), each);
  return kinds;
}

}  // namespace berth::core
