// What the cluster has beyond its nodes' allocatable: devices, and what is in use although it is offered no more.

#include <algorithm>
#include <utility>

#include "core/ledger/ledger.h"

namespace berth::core {

void Ledger::CountDevices() {
  std::vector<NodeId> closed;
  overdrawn_.clear();
  for (const Node* node : nodes_by_id_) {
    if (node == nullptr) continue;
    if (!node->open) {
      closed.push_back(node->id);
    } else if (!WithdrawnUse(*node).empty()) {
      overdrawn_.push_back(node);
    }
  }
  for (const std::string& resource : inventory_.ServedResources()) names_.Intern(resource);
  Amounts devices = WithServedResources(inventory_.TotalsWithout(closed));
  workload::AddTo(devices, GpusOnOpenNodes());
  std::vector<ResourceId> unbounded;
  for (const std::string& resource : inventory_.ServedResources()) {
    if (const ResourceId key = names_.Intern(resource); workload::FindAmount(devices, key) == nullptr)
      unbounded.push_back(key);
  }
  queues_.SetDeviceCapacity(std::move(devices), std::move(unbounded));
}

void Ledger::CountWithdrawnUse() {
  Amounts use;
  for (const Node* node : overdrawn_) workload::AddTo(use, WithdrawnUse(*node));
  queues_.PostCapacity(use, +1);
  queues_.PostCapacity(std::exchange(withdrawn_use_, use), -1);
}

Amounts Ledger::WithServedResources(api::ResourceList devices) {
  for (size_t i = 0; i < names_.size(); ++i) {
    const std::string& name = names_.Name(ResourceId(i));
    const std::string* device_class = inventory_.ClassServing(name);
    if (device_class == nullptr) continue;
    if (const Quantity* count = Find(devices, "deviceclass/" + *device_class)) devices[name] = *count;
  }
  return names_.Intern(devices);
}

// Held room is left out, since it overlaps with that of the pods that are making way.
Amounts Ledger::WithdrawnUse(const Node& node) {
  api::ResourceList devices;
  for (const Claim* claim : node.claims) {
    const Allocation& allocation = *claim->allocation;
    if (allocation.state == State::kNominated) continue;
    for (const auto& [key, amount] : inventory_.ChargesBeyondTotals(*allocation.demand, *allocation.result)) {
      devices[key] += amount;
    }
  }
  Amounts use = devices.empty() ? Amounts() : WithServedResources(std::move(devices));
  for (const auto& [key, used] : node.used.Entries()) {
    if (used <= node.allocatable[key]) continue;
    if (!node.listed.Test(key.index()) && inventory_.ClassServing(names_.Name(key)) != nullptr) continue;
    Quantity beyond = used - node.allocatable[key];
    for (const Pod* pod : node.pods) {
      if (pod->Has(State::kNominated)) beyond -= workload::AmountOf(pod->shape->key.requests, key);
    }
    if (!beyond.positive()) continue;
    const Amounts withdrawn = {{.key = key, .value = beyond}};
    workload::AddTo(use, withdrawn);
    workload::AddTo(use, node.GpusIn(withdrawn));
  }
  return use;
}

}  // namespace berth::core
