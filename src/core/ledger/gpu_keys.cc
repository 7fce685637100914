// The GPU keys that queues state, and what device plugins' resources count as under them.

#include "core/ledger/gpu_keys.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "core/ledger/ledger.h"
#include "model/devices/product.h"
#include "model/workload/annotations.h"

namespace berth::core {
namespace {

// The 3 of " mig 3g 40gb ". Zero if the words name no MIG profile.
int64_t MigSlices(std::string_view words) {
  constexpr std::string_view kMig = " mig ";
  const size_t at = words.find(kMig);
  const size_t unit = at == std::string_view::npos ? at : words.find("g ", at + kMig.size());
  return unit != std::string_view::npos && words[unit - 1] >= '1' && words[unit - 1] <= '7' ? words[unit - 1] - '0' : 0;
}

}  // namespace

// NVIDIA's plugin offers a MIG device, or each replica of a shared GPU, as one unit. Its names and labels say so.
Quantity GpusInOne(const Node& node, std::string_view resource, std::string_view product) {
  Int128 nanos = Quantity::kNanosPerUnit;
  if (const int64_t slices = std::max(MigSlices(devices::AsWords(resource)), MigSlices(product)); slices > 0) {
    nanos = nanos * slices / std::max<int64_t>(slices, devices::IsOfModel(product, " a30 ") ? 4 : 7);
  }
  constexpr std::string_view kShared = ".shared";
  if (resource.ends_with(kShared)) resource.remove_suffix(kShared.size());
  const std::string* replicas = Find(node.object->meta.labels, std::string(resource) + ".replicas");
  return Quantity::Nanos(nanos / std::max(1, replicas != nullptr ? workload::ReadInt(*replicas).value_or(1) : 1));
}

Amounts Node::GpusIn(const Amounts& amounts) const {
  Amounts gpus;
  for (const GpuRate& rate : gpu_rates) {
    const Quantity units = std::min(workload::AmountOf(amounts, rate.resource), Quantity::Units(INT32_MAX));
    if (!units.positive()) continue;
    Amounts more = rate.each;
    for (Amount& each : more) each.value = each.value.Times(units.Value());
    workload::AddTo(gpus, more);
  }
  return gpus;
}

bool Ledger::ReadGpuKeys() {
  StringMap<bool> stated;
  for (const Queue& queue : queues_.queues()) {
    const api::QueueSpec& spec = queue.spec();
    for (const api::ResourceList* list : {&spec.capability, &spec.deserved, &spec.guarantee}) {
      for (const auto& [name, amount] : *list) {
        if (name.starts_with(workload::kGpuKeyPrefix))
          stated[name] |= list == &spec.deserved && queue.parent != nullptr;
      }
    }
  }
  std::vector<GpuKey> keys;
  if (!stated.empty()) {
    const std::string all(workload::kAllGpus);
    keys.push_back({.id = names_.Intern(all), .what = {.name = all}, .deserved = stated[all]});
    stated.erase(all);
  }
  for (const auto& [name, deserved] : stated) {
    keys.push_back({.id = names_.Intern(name),
                    .what = {.name = name, .model = devices::AsWords(name.substr(workload::kGpuKeyPrefix.size()))},
                    .deserved = deserved});
  }
  const auto gist = [](const GpuKey& key) { return std::pair(key.id, key.deserved); };
  if (std::ranges::equal(keys, gpu_keys_, {}, gist, gist)) return false;
  gpu_keys_ = std::move(keys);
  std::vector<devices::GpuKey> of_devices(gpu_keys_.size());
  std::ranges::transform(gpu_keys_, of_devices.begin(), &GpuKey::what);
  inventory_.SetGpuKeys(std::move(of_devices));
  settled_ = false;
  return true;
}

void Ledger::RateGpus(Node& node) {
  if (gpu_keys_.empty() && node.gpu_rates.empty()) return;
  std::vector<GpuRate> rates;
  const std::string product = devices::AsWords(node.product);
  for (const ResourceId resource : names_.accelerator_keys()) {
    if (gpu_keys_.empty() || !node.listed.Test(resource.index())) continue;
    const Quantity each = GpusInOne(node, names_.Name(resource), product);
    GpuRate& rate = rates.emplace_back(GpuRate{.resource = resource});
    for (const GpuKey& key : gpu_keys_) {
      if (key.what.Counts(product)) workload::AddTo(rate.each, {{.key = key.id, .value = each}});
    }
  }
  if (rates == node.gpu_rates) return;
  const auto post = [&](int sign) {
    for (const Pod* pod : node.pods) PostAmounts(*pod, *pod->assignment, node.GpusIn(pod->shape->key.requests), sign);
  };
  post(-1);
  node.gpu_rates = std::move(rates);
  post(+1);
}

void Ledger::LocateGpus() {
  if (gpu_keys_.empty()) return;
  for (GpuKey& key : gpu_keys_) key.nodes.Clear();
  for (const Node* node : nodes()) {
    Amounts gpus = names_.Intern(inventory_.GpuTotals(std::array{node->id}));
    workload::AddTo(gpus, node->GpusIn(node->allocatable.Entries()));
    for (GpuKey& key : gpu_keys_) {
      if (workload::AmountOf(gpus, key.id).positive()) key.nodes.Set(node->rank);
    }
  }
}

Amounts Ledger::GpusOnOpenNodes() {
  if (gpu_keys_.empty()) return {};
  std::vector<NodeId> open;
  Amounts gpus;
  for (const Node* node : nodes()) {
    if (!node->open) continue;
    open.push_back(node->id);
    Amounts offered = node->GpusIn(node->allocatable.Entries());
    // Seven sevenths, each rounded down, are one GPU.
    for (Amount& each : offered) each.value = Quantity::Millis(each.value.MilliValue());
    workload::AddTo(gpus, offered);
  }
  workload::AddTo(gpus, names_.Intern(inventory_.GpuTotals(open)));
  return gpus;
}

}  // namespace berth::core
