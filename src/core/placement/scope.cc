#include "core/placement/scope.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/placement/eligibility.h"
#include "core/placement/selection.h"

namespace berth::core {
namespace {

int64_t CountWaiting(const Pod& like, bool same_subgroup) {
  int64_t count = 0;
  for (const auto& [key, batch] : like.gang->waiting) {
    if (key.shape != like.shape->serial || (same_subgroup && key.position.subgroup != like.position.subgroup)) continue;
    count += std::ssize(batch.pods);
  }
  return count;
}

void SetPods(Scope& scope, Unit pods, bool certain) {
  scope.pods = std::move(pods);
  scope.yardstick = *std::ranges::max_element(scope.pods, {}, [](const Pod* pod) { return SizeOf(*pod); });
  const auto alike = [&](const Pod* pod) { return pod->shape == scope.yardstick->shape; };
  scope.least = certain ? std::ranges::count_if(scope.pods, alike) : 0;
  scope.wanted = CountWaiting(*scope.yardstick, scope.kind == Scope::Kind::kSubgroup);
}

Scope NetworkScope(const Ledger& ledger, Scope::Kind kind, const std::optional<api::NetworkTopology>& topology,
                   const Pod& member) {
  Scope scope{.kind = kind, .fabric = &ledger.network().DomainsFor(*topology), .hard = Binds(topology)};
  if (scope.hard) scope.highest_tier = ledger.network().HighestTier(*topology).value_or(-1);
  for (const Pod* pod : member.gang->members) {
    // A pod that is ending, or whose node is gone, holds its gang nowhere.
    if (!pod->assignment || pod->Has(State::kTerminating) || !pod->assignment->node->exists) continue;
    if (kind == Scope::Kind::kGang || pod->position.subgroup == member.position.subgroup) {
      scope.anchors.push_back(pod->assignment->node->rank);
    }
  }
  if (kind != Scope::Kind::kGang || !scope.anchors.empty()) return scope;
  for (const NodeId id : member.gang->kept) {
    if (const Node* node = ledger.FindNode(id); node != nullptr && node->open) scope.anchors.push_back(node->rank);
  }
  return scope;
}

}  // namespace

std::vector<const Domain*> Scope::Choices() const {
  std::vector<const Domain*> choices = fabric->Holding(anchors);
  std::erase_if(choices, [&](const Domain* domain) { return domain->tier > highest_tier; });
  return choices;
}

std::string Scope::Rule() const {
  if (kind == Kind::kComputeDomain) return "the pods of a ComputeDomain must stay within one NVLink clique";
  std::string who = "the job";
  if (kind == Kind::kSubgroup) {
    const workload::Position& position = yardstick->position;
    const size_t values = std::min(position.subgroup.find('/'), position.subgroup.size());
    who = fmt::format("subgroup {}{}", yardstick->gang->spec.sub_groups[position.policy].name,
                      position.subgroup.substr(values));
  }
  const std::optional<api::NetworkTopology>& topology =
      kind == Kind::kSubgroup ? *SubgroupTopology(*yardstick) : yardstick->gang->spec.topology;
  if (topology && !topology->node_label.empty())
    return fmt::format("{} must stay within one {} domain", who, topology->node_label);
  return fmt::format("{} must stay within one network domain of tier {} or lower", who, highest_tier);
}

const std::optional<api::NetworkTopology>* SubgroupTopology(const Pod& pod) {
  if (pod.position.policy < 0) return nullptr;
  const std::optional<api::NetworkTopology>& topology = pod.gang->spec.sub_groups[pod.position.policy].topology;
  return topology ? &topology : nullptr;
}

bool IsConfined(const Gang& gang) {
  return gang.spec.topology || std::ranges::any_of(gang.waiting, [](const auto& entry) {
           const Pod& pod = **entry.second.pods.begin();
           return SubgroupTopology(pod) != nullptr || !pod.shape->key.compute_domain.empty();
         });
}

std::optional<Scope> GangScope(const Ledger& ledger, const Unit& pods, bool certain) {
  const std::optional<api::NetworkTopology>& topology = pods.front()->gang->spec.topology;
  if (!topology) return std::nullopt;
  Scope scope = NetworkScope(ledger, Scope::Kind::kGang, topology, *pods.front());
  SetPods(scope, pods, certain);
  return scope;
}

std::optional<Scope> SubgroupScope(const Ledger& ledger, const Unit& pods) {
  const std::optional<api::NetworkTopology>* topology = SubgroupTopology(*pods.front());
  if (topology == nullptr) return std::nullopt;
  Scope scope = NetworkScope(ledger, Scope::Kind::kSubgroup, *topology, *pods.front());
  SetPods(scope, pods, true);
  return scope;
}

std::vector<Scope> CliqueScopes(Ledger& ledger, const Unit& pods, bool certain, bool exclusive_accelerators) {
  StringMap<Unit> by_domain;
  for (Pod* pod : pods) {
    if (const std::string& uid = pod->shape->key.compute_domain; !uid.empty()) by_domain[uid].push_back(pod);
  }
  const Fabric& cliques = ledger.network().cliques();
  std::vector<Scope> scopes;
  for (auto& [uid, members] : by_domain) {
    Scope scope{.kind = Scope::Kind::kComputeDomain, .fabric = &cliques};
    SetPods(scope, std::move(members), certain);
    // One pod has no use for a ComputeDomain, and there is no telling how many more will follow it.
    if (scope.wanted == 1 && scope.pods.size() == 1) scope.wanted = INT64_MAX;
    const Bitset& allowed = Survey(ledger, *scope.yardstick->shape->key.feasible, exclusive_accelerators).nodes;
    if (cliques.Below(kAnyTier, allowed).empty()) continue;
    for (const Node* node : ledger.NodesIn(uid)) {
      if (node->exists && !cliques.Holding({node->rank}).empty()) scope.anchors.push_back(node->rank);
    }
    scopes.push_back(std::move(scope));
  }
  return scopes;
}

bool StayTogether(Ledger& ledger, const Unit& pods, bool exclusive_accelerators) {
  std::vector<Scope> scopes = CliqueScopes(ledger, pods, false, exclusive_accelerators);
  if (std::optional<Scope> scope = GangScope(ledger, pods, false)) scopes.push_back(*std::move(scope));
  StringMap<Unit> subgroups;
  for (Pod* pod : pods) {
    if (SubgroupTopology(*pod) != nullptr) subgroups[pod->position.subgroup].push_back(pod);
  }
  for (const auto& [name, members] : subgroups) scopes.push_back(SubgroupScope(ledger, members).value());
  return std::ranges::all_of(scopes, [](Scope& scope) {
    for (const Pod* pod : scope.pods) scope.anchors.push_back(pod->assignment->node->rank);
    return !scope.hard || !scope.Choices().empty();
  });
}

}  // namespace berth::core
