#include "core/eviction/candidates.h"

#include <algorithm>

namespace berth::core {
namespace {

// Of equals, the last by name goes first: a job's highest indexes are its elastic ones.
bool LessHarm(const Candidate& a, const Candidate& b) {
  if (const auto order = a.harm <=> b.harm; std::is_neq(order)) return std::is_lt(order);
  if (a.pod->name() != b.pod->name()) return PodsByName()(b.pod, a.pod);
  return a.pod->object.meta.ns > b.pod->object.meta.ns;
}

bool MoreHarm(const Candidate& a, const Candidate& b) { return LessHarm(b, a); }

}  // namespace

bool Holds(const Pod& pod, ResourceId key) {
  return workload::AmountOf(pod.shape->key.requests, key).positive() ||
         std::ranges::any_of(pod.claims, [&](const Claim* claim) {
           return claim->grant && workload::AmountOf(claim->grant->charges, key).positive();
         });
}

std::vector<Candidate> CandidatesOn(const VictimRules& rules, const Node& node) {
  std::vector<Candidate> candidates;
  candidates.reserve(node.pods.size());
  for (Pod* pod : node.pods) {
    if (const std::optional<Harm> harm = rules.HarmOf(*pod)) candidates.push_back({.harm = *harm, .pod = pod});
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

// A sorted list is a heap already.
Relief::Relief(const Ledger& ledger, VictimRules& rules, const Queue& queue, ResourceId key)
    : rules_(rules), key_(key), heap_(CandidatesAnywhere(ledger, rules, [&](const Pod& pod) {
        return pod.gang != nullptr && pod.gang->queue->IsUnder(queue) && Holds(pod, key);
      })) {}

bool Relief::LiftNext() {
  while (!heap_.empty()) {
    std::ranges::pop_heap(heap_, MoreHarm);
    const Candidate next = heap_.back();
    heap_.pop_back();
    const std::optional<Harm> harm = next.pod->seat ? rules_.HarmOf(*next.pod) : std::nullopt;
    if (harm && *harm > next.harm) {
      // Its gang has no elastic member left.
      heap_.push_back({.harm = *harm, .pod = next.pod});
      std::ranges::push_heap(heap_, MoreHarm);
    } else if (harm && rules_.Lift(*next.pod, {key_}, true)) {
      return true;
    }
  }
  return false;
}

}  // namespace berth::core
