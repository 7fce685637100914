#include "core/eviction/candidates.h"

#include <algorithm>

namespace berth::core {

bool Cheaper(const Candidate& a, const Candidate& b) {
  if (const auto order = a.cost <=> b.cost; std::is_neq(order)) return std::is_lt(order);
  if (a.pod->name() != b.pod->name()) return PodsByName()(b.pod, a.pod);
  return a.pod->object.meta.ns > b.pod->object.meta.ns;
}

bool Holds(const Pod& pod, ResourceId key) { return AmountHeld(pod, key).positive(); }

Quantity AmountHeld(const Pod& pod, ResourceId key) {
  Quantity amount = workload::AmountOf(pod.shape->key.requests, key);
  if (pod.assignment && !pod.assignment->node->gpu_rates.empty()) {
    amount += workload::AmountOf(pod.assignment->node->GpusIn(pod.shape->key.requests), key);
  }
  for (const Claim* claim : pod.claims) {
    if (claim->allocation) amount += workload::AmountOf(claim->allocation->charges, key);
  }
  return amount;
}

int64_t DevicesHeld(const Pod& pod) {
  int64_t devices = 0;
  for (const Claim* claim : pod.claims)
    devices += claim->allocation ? std::ssize(claim->allocation->result->results) : 0;
  return devices * 1000;
}

int64_t AcceleratorsHeld(const Pod& pod, const ResourceNames& names) {
  Quantity plugin;
  for (const auto& [key, value] : pod.shape->key.requests) {
    if (names.IsAccelerator(key)) plugin += value;
  }
  return std::min(plugin, Quantity::Units(INT32_MAX)).MilliValue() + DevicesHeld(pod);
}

std::vector<Candidate> CandidatesOn(const VictimRules& rules, const Node& node,
                                    const std::function<bool(const Pod&)>& useful) {
  std::vector<Candidate> candidates;
  for (Pod* pod : node.pods) {
    const std::optional<Cost> cost = useful(*pod) ? rules.CostOf(*pod) : std::nullopt;
    if (cost) candidates.push_back({.cost = *cost, .pod = pod});
  }
  std::ranges::sort(candidates, Cheaper);
  return candidates;
}

std::vector<Candidate> CandidatesAnywhere(const Ledger& ledger, const VictimRules& rules,
                                          const std::function<bool(const Pod&)>& useful) {
  std::vector<Candidate> candidates;
  for (const Node* node : ledger.nodes()) {
    for (Pod* pod : node->pods) {
      const std::optional<Cost> cost = useful(*pod) ? rules.CostOf(*pod) : std::nullopt;
      if (cost) candidates.push_back({.cost = *cost, .pod = pod});
    }
  }
  std::ranges::sort(candidates, Cheaper);
  return candidates;
}

void Rerank(const VictimRules& rules, const Gang& gang, std::vector<Candidate>& candidates) {
  const bool has_parts = !gang.spec.min_task_member.empty() || !gang.spec.sub_groups.empty();
  if (!has_parts && gang.tally.total() > gang.spec.min_member) return;
  for (Candidate& each : candidates) {
    if (each.pod->gang == &gang) each.cost = rules.CostOf(*each.pod).value_or(each.cost);
  }
  std::ranges::sort(candidates, Cheaper);
}

Relief::Relief(VictimRules& rules, const Queue& queue, ResourceId key)
    : rules_(rules), key_(key), runs_(rules.HoldersUnder(queue, key)) {
  for (const auto& [pods, distance] : runs_) PushFirst(*pods, distance);
}

void Relief::Push(const Head& head) {
  heap_.push_back(head);
  std::ranges::push_heap(heap_, Worse);
}

void Relief::PushFirst(std::span<const Candidate> run, int32_t distance) {
  if (run.empty()) return;
  Head head{.candidate = run.front(), .rest = run.subspan(1)};
  head.candidate.cost.distance = distance;
  Push(head);
}

bool Relief::RemoveNext() {
  const Shortage shortage{.sure = {key_}, .possible = {key_}};
  while (!heap_.empty()) {
    std::ranges::pop_heap(heap_, Worse);
    const auto [next, rest] = heap_.back();
    heap_.pop_back();
    // The rest of the run is of the same queue.
    if (next.pod->assignment && !rules_.MayRemove(*next.pod, shortage)) continue;
    PushFirst(rest, next.cost.distance);
    const std::optional<Cost> cost = next.pod->assignment ? rules_.CostOf(*next.pod) : std::nullopt;
    if (cost && *cost > next.cost) {
      // Its gang has no elastic member left.
      Push({.candidate = {.cost = *cost, .pod = next.pod}});
    } else if (cost && rules_.Remove(*next.pod, {key_}, true)) {
      return true;
    }
  }
  return false;
}

}  // namespace berth::core
