#include "core/placement/eligibility.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "core/constraints/node_rules.h"
#include "core/placement/premium.h"

namespace berth::core {
namespace {

// Outweighs any preference of a pod.
constexpr int64_t kAvoided = int64_t{1} << 32;

std::string WhyNever(Ledger& ledger, const FeasibleNodes& feasible, const Node& node, bool exclusive) {
  const FeasibleNodes::Key& key = feasible.key;
  if (!node.in_pool) return "outside berth's pool";
  if (std::string cause = NodeRefusal(key.rules, *node.object); !cause.empty()) return cause;
  if (std::string cause = NodeRefusal(key.node_groups, *node.object); !cause.empty()) return cause;
  if (exclusive && !key.accelerated && ledger.HasAccelerators(node)) return "kept for pods that use accelerators";
  if (key.requests_accelerators) {
    if (std::string cause = PremiumRefusal(node, feasible.withheld); !cause.empty()) return cause;
  }
  for (const devices::DemandPtr& demand : key.demands) {
    if (std::optional<std::string> cause = ledger.inventory().NeverFits(*demand, node.id, feasible.withheld)) {
      return *std::move(cause);
    }
  }
  return {};
}

int64_t FewestDevices(const FeasibleNodes::Key& key) {
  constexpr int64_t kMostPerRequest = 32;
  int64_t devices = 0;
  for (const devices::DemandPtr& demand : key.demands) {
    for (const api::DeviceRequest& request : devices::SpecOf(*demand).requests) {
      int64_t fewest = request.alternatives.empty() ? 0 : kMostPerRequest;
      for (const api::DeviceAsk& ask : request.alternatives) {
        fewest = std::min(fewest, ask.mode == "ExactCount" ? std::max<int64_t>(ask.count, 0) : 1);
        if (ask.admin_access) fewest = 0;
      }
      devices += fewest;
    }
  }
  return devices;
}

// Claims that each avoid a few devices would each cost a pass over the cluster. They share the nodes of the claim that
// avoids none, and the search for devices rules out the few that are too many.
bool TakeBroaderNodes(Ledger& ledger, FeasibleNodes& feasible, bool exclusive) {
  constexpr size_t kFewestNodes = 64;
  constexpr size_t kSampled = 8;
  const std::vector<Node*>& nodes = ledger.nodes();
  if (nodes.size() < kFewestNodes || feasible.key.demands.empty()) return false;
  std::array<NodeId, kSampled> sample;
  for (size_t i = 0; i < kSampled; ++i) sample[i] = nodes[i * nodes.size() / kSampled]->id;
  FeasibleNodes::Key key = feasible.key;
  for (devices::DemandPtr& demand : key.demands) demand = ledger.inventory().Broaden(demand, sample, feasible.withheld);
  if (key.demands == feasible.key.demands) return false;

  feasible.broader = ledger.Intern(key);
  const FeasibleNodes& broader = Survey(ledger, *feasible.broader, exclusive);
  size_t fitting = 0;
  size_t unfit = 0;
  for (size_t rank = broader.nodes.Next(0); rank != Bitset::kEnd;
       rank = broader.nodes.Next(rank + (nodes.size() / kSampled))) {
    ++(WhyNever(ledger, feasible, *nodes[rank], exclusive).empty() ? fitting : unfit);
  }
  if (unfit > 1 || unfit >= fitting) return false;
  feasible.nodes = broader.nodes;
  feasible.tiers = broader.tiers;
  feasible.least_stock = broader.least_stock;
  feasible.portions = broader.portions;
  feasible.refusals = broader.refusals;
  return true;
}

}  // namespace

FeasibleNodes& Survey(Ledger& ledger, FeasibleNodes& feasible, bool exclusive) {
  if (feasible.epoch == ledger.epoch()) return feasible;
  feasible.epoch = ledger.epoch();
  ledger.Spend(4 * std::ssize(ledger.nodes()));
  feasible.nodes.Clear();
  feasible.refusals.clear();
  feasible.misses.clear();
  feasible.miss_causes.clear();
  feasible.least_stock = FewestDevices(feasible.key) * 1000;
  feasible.withheld = PremiumNotAskedFor(ledger, feasible.key);
  feasible.portions.clear();
  if (TakeBroaderNodes(ledger, feasible, exclusive)) return feasible;
  std::map<int64_t, Bitset, std::greater<>> tiers;
  for (const Node* node : ledger.nodes()) {
    if (const std::string cause = WhyNever(ledger, feasible, *node, exclusive); !cause.empty()) {
      ++feasible.refusals[cause];
      continue;
    }
    feasible.nodes.Set(node->rank);
    if (node->model >= feasible.portions.size()) feasible.portions.resize(node->model + 1);
    if (std::optional<devices::Portion>& portion = feasible.portions[node->model]; !portion) {
      portion = ledger.inventory().PortionOf(feasible.key.demands, node->id, feasible.withheld);
    }
    if (feasible.least_stock > 0 && !ledger.inventory().Stock(node->id).whole_only) feasible.least_stock = 0;
    const int64_t preference = NodePreference(feasible.key.rules, *node->object) +
                               NodePreference(feasible.key.node_groups, *node->object) - (node->avoided ? kAvoided : 0);
    tiers[preference].Set(node->rank);
  }
  feasible.tiers.clear();
  for (auto& [preference, nodes] : tiers)
    feasible.tiers.push_back({.preference = preference, .nodes = std::move(nodes)});
  return feasible;
}

void Reopen(Ledger& ledger, NeighbourProfile& profile, const Neighbours::Check& check) {
  const bool same_epoch = std::exchange(profile.epoch, ledger.epoch()) == ledger.epoch();
  const uint64_t state = check.state();
  const uint64_t terms = check.terms();
  const bool same_state = std::exchange(profile.state, state) == state;
  const bool same_terms = std::exchange(profile.terms, terms) == terms && terms != 0;
  const auto changed = ledger.neighbours().ChangedSince(std::exchange(profile.changes, ledger.neighbours().changes()));
  if (same_epoch && same_state) return;
  if (same_epoch && same_terms && changed) {
    for (const NodeId id : *changed) {
      if (const Node* node = ledger.FindNode(id); node != nullptr && node->exists) profile.open.Set(node->rank);
    }
    return;
  }
  profile.open = ledger.index().WithAccelerators(0);
  profile.any_refused = false;
  ++profile.resets;
}

bool MayFit(Ledger& ledger, const Shape& shape, const Node& node, bool by_stock) {
  const FeasibleNodes& feasible = *shape.key.feasible;
  return node.exists && feasible.nodes.Test(node.rank) && !node.Lacks(shape).valid() &&
         (!by_stock || ledger.index().WithAccelerators(feasible.least_stock).Test(node.rank));
}

}  // namespace berth::core
