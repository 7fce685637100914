#include "core/eviction/candidates.h"

#include <algorithm>

namespace berth::core {

bool LessHarm(const Candidate& a, const Candidate& b) {
  if (const auto order = a.harm <=> b.harm; std::is_neq(order)) return std::is_lt(order);
  if (a.pod->name() != b.pod->name()) return PodsByName()(b.pod, a.pod);
  return a.pod->object.meta.ns > b.pod->object.meta.ns;
}

bool Holds(const Pod& pod, ResourceId key) {
  return workload::AmountOf(pod.shape->key.requests, key).positive() ||
         std::ranges::any_of(pod.claims, [&](const Claim* claim) {
           return claim->grant && workload::AmountOf(claim->grant->charges, key).positive();
         });
}

int64_t DevicesHeld(const Pod& pod) {
  int64_t devices = 0;
  for (const Claim* claim : pod.claims) devices += claim->grant ? std::ssize(claim->grant->allocation->results) : 0;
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
    const std::optional<Harm> harm = useful(*pod) ? rules.HarmOf(*pod) : std::nullopt;
    if (harm) candidates.push_back({.harm = *harm, .pod = pod});
  }
  std::ranges::sort(candidates, LessHarm);
  return candidates;
}

std::vector<Candidate> CandidatesAnywhere(const Ledger& ledger, const VictimRules& rules,
                                          const std::function<bool(const Pod&)>& useful) {
  std::vector<Candidate> candidates;
  for (const Node* node : ledger.nodes()) {
    for (Pod* pod : node->pods) {
      const std::optional<Harm> harm = useful(*pod) ? rules.HarmOf(*pod) : std::nullopt;
      if (harm) candidates.push_back({.harm = *harm, .pod = pod});
    }
  }
  std::ranges::sort(candidates, LessHarm);
  return candidates;
}

void Rerank(const VictimRules& rules, const Gang& gang, std::vector<Candidate>& candidates) {
  const bool has_parts = !gang.spec.min_task_member.empty() || !gang.spec.sub_groups.empty();
  if (!has_parts && gang.tally.total() > gang.spec.min_member) return;
  for (Candidate& each : candidates) {
    if (each.pod->gang == &gang) each.harm = rules.HarmOf(*each.pod).value_or(each.harm);
  }
  std::ranges::sort(candidates, LessHarm);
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
  head.candidate.harm.distance = distance;
  Push(head);
}

bool Relief::LiftNext() {
  while (!heap_.empty()) {
    std::ranges::pop_heap(heap_, Worse);
    const auto [next, rest] = heap_.back();
    heap_.pop_back();
    PushFirst(rest, next.harm.distance);
    const std::optional<Harm> harm = next.pod->seat ? rules_.HarmOf(*next.pod) : std::nullopt;
    if (harm && *harm > next.harm) {
      // Its gang has no elastic member left.
      Push({.candidate = {.harm = *harm, .pod = next.pod}});
    } else if (harm && rules_.Lift(*next.pod, {key_}, true)) {
      return true;
    }
  }
  return false;
}

}  // namespace berth::core
