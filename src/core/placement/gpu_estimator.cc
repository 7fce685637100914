#include "core/placement/gpu_estimator.h"

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>

#include "core/placement/eligibility.h"

namespace berth::core {
namespace {

// Nothing if the node cannot give what is requested.
std::optional<Amounts> LeastOn(Ledger& ledger, const Node& node, const FeasibleNodes& feasible,
                               const Amounts& requests) {
  devices::Inventory& inventory = ledger.inventory();
  const auto least = [&](const devices::Demand& demand) {
    return ledger.names().Intern(inventory.LeastGpus(demand, node.id, feasible.withheld));
  };
  Amounts gpus = node.GpusIn(requests);
  for (const auto& [key, value] : requests) {
    if (node.allocatable[key].positive()) continue;
    const std::string* serving = inventory.ClassServing(ledger.names().Name(key));
    if (serving == nullptr || node.listed.Test(key.index())) return std::nullopt;
    const devices::DemandPtr one =
        inventory.Compile({.requests = {{.name = "one", .alternatives = {{.device_class = *serving}}}}});
    if (inventory.NeverFits(*one, node.id, feasible.withheld)) return std::nullopt;
    Amounts served = least(*one);
    for (Amount& each : served) each.value = each.value.Times(std::min(value, Quantity::Units(INT32_MAX)).Value());
    workload::AddTo(gpus, served);
  }
  for (const devices::DemandPtr& demand : feasible.key.demands) workload::AddTo(gpus, least(*demand));
  return gpus;
}

Amounts LeastAnywhere(Ledger& ledger, const FeasibleNodes& feasible, const Amounts& requests) {
  std::optional<Amounts> least;
  // One node speaks for all that have the same devices.
  std::set<std::tuple<uint32_t, int32_t, int64_t, Amounts>> kinds;
  for (size_t rank = feasible.nodes.Next(0); rank != Bitset::kEnd; rank = feasible.nodes.Next(rank + 1)) {
    const Node& node = *ledger.nodes()[rank];
    if (!kinds.emplace(node.model, node.accelerators, node.devices, node.GpusIn(requests)).second) continue;
    const std::optional<Amounts> here = LeastOn(ledger, node, feasible, requests);
    if (!here) continue;
    if (!least) least = here;
    for (auto& [key, value] : *least) value = std::min(value, workload::AmountOf(*here, key));
  }
  if (!least) return {};
  std::erase_if(*least, [](const Amount& each) { return !each.value.positive(); });
  return *std::move(least);
}

}  // namespace

Amounts GpuEstimator::Least(Ledger& ledger, FeasibleNodes::Key where, const Amounts& requests) {
  constexpr size_t kMostKnown = 4096;
  if (ledger.gpu_keys().empty()) return {};
  Amounts asked;
  for (const Amount& each : requests) {
    const bool plugin = ledger.names().IsAccelerator(each.key);
    if (!each.value.positive()) continue;
    if (plugin || ledger.inventory().ClassServing(ledger.names().Name(each.key)) != nullptr) asked.push_back(each);
    where.requests_accelerators = where.requests_accelerators || plugin;
  }
  if (asked.empty() && where.demands.empty()) return {};
  where.accelerated = true;
  if (std::exchange(epoch_, ledger.epoch()) != ledger.epoch() || known_.size() == kMostKnown) known_.clear();
  const auto [entry, added] = known_.try_emplace({where, asked});
  if (added) {
    const std::shared_ptr<FeasibleNodes> feasible = ledger.Intern(where);
    entry->second = LeastAnywhere(ledger, Survey(ledger, *feasible, false), asked);
  }
  return entry->second;
}

}  // namespace berth::core
