#include "core/placement/eligibility.h"

#include <algorithm>
#include <functional>
#include <map>
#include <string>

#include "core/constraints/node_rules.h"
#include "core/placement/premium.h"

namespace berth::core {
namespace {

std::string WhyNever(Ledger& ledger, const Siting& siting, const Node& node, bool exclusive) {
  const Siting::Key& key = siting.key;
  if (!node.in_pool) return "outside berth's pool";
  if (std::string cause = NodeRefusal(key.rules, *node.object); !cause.empty()) return cause;
  if (std::string cause = NodeRefusal(key.node_groups, *node.object); !cause.empty()) return cause;
  if (exclusive && !key.accelerated && ledger.HasAccelerators(node)) return "kept for pods that use accelerators";
  if (key.requests_accelerators) {
    if (std::string cause = PremiumRefusal(node, siting.withheld); !cause.empty()) return cause;
  }
  for (const devices::DemandPtr& demand : key.demands) {
    if (std::optional<std::string> cause = ledger.inventory().NeverFits(*demand, node.id, siting.withheld)) {
      return *std::move(cause);
    }
  }
  return {};
}

int64_t FewestDevices(const Siting::Key& key) {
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

Siting& Survey(Ledger& ledger, Siting& siting, bool exclusive) {
  if (siting.epoch == ledger.epoch()) return siting;
  siting.epoch = ledger.epoch();
  siting.nodes.Clear();
  siting.refusals.clear();
  siting.misses.clear();
  siting.miss_causes.clear();
  siting.least_stock = FewestDevices(siting.key) * 1000;
  siting.withheld = PremiumNotAskedFor(ledger, siting.key);
  siting.portions.clear();
  std::map<int64_t, Bitset, std::greater<>> tiers;
  for (const Node* node : ledger.nodes()) {
    if (const std::string cause = WhyNever(ledger, siting, *node, exclusive); !cause.empty()) {
      ++siting.refusals[cause];
      continue;
    }
    siting.nodes.Set(node->rank);
    if (node->model >= siting.portions.size()) siting.portions.resize(node->model + 1);
    if (std::optional<devices::Portion>& portion = siting.portions[node->model]; !portion) {
      portion = ledger.inventory().PortionOf(siting.key.demands, node->id, siting.withheld);
    }
    if (siting.least_stock > 0 && !ledger.inventory().Stock(node->id).whole_only) siting.least_stock = 0;
    const int64_t preference =
        NodePreference(siting.key.rules, *node->object) + NodePreference(siting.key.node_groups, *node->object);
    tiers[preference].Set(node->rank);
  }
  siting.tiers.clear();
  for (auto& [preference, nodes] : tiers) siting.tiers.push_back({.preference = preference, .nodes = std::move(nodes)});
  return siting;
}

}  // namespace berth::core
