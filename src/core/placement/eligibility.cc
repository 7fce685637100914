#include "core/placement/eligibility.h"

#include <algorithm>
#include <functional>
#include <map>
#include <string>

#include "core/constraints/node_rules.h"
#include "core/placement/premium.h"

namespace berth::core {
namespace {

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

}  // namespace

FeasibleNodes& Survey(Ledger& ledger, FeasibleNodes& feasible, bool exclusive) {
  if (feasible.epoch == ledger.epoch()) return feasible;
  feasible.epoch = ledger.epoch();
  feasible.nodes.Clear();
  feasible.refusals.clear();
  feasible.misses.clear();
  feasible.miss_causes.clear();
  feasible.least_stock = FewestDevices(feasible.key) * 1000;
  feasible.withheld = PremiumNotAskedFor(ledger, feasible.key);
  feasible.portions.clear();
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
    const int64_t preference =
        NodePreference(feasible.key.rules, *node->object) + NodePreference(feasible.key.node_groups, *node->object);
    tiers[preference].Set(node->rank);
  }
  feasible.tiers.clear();
  for (auto& [preference, nodes] : tiers)
    feasible.tiers.push_back({.preference = preference, .nodes = std::move(nodes)});
  return feasible;
}

}  // namespace berth::core
