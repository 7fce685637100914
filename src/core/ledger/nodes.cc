// The ledger's nodes and their index.

#include <algorithm>
#include <utility>

#include "core/ledger/ledger.h"

namespace berth::core {
namespace {

api::Node BlankNode(std::string_view name) { return {.meta = {.name = std::string(name)}, .unschedulable = true}; }

// Most updates of a node are heartbeats.
bool SchedulesAlike(const api::Node& a, const api::Node& b) {
  return a.unschedulable == b.unschedulable && a.allocatable == b.allocatable && a.taints == b.taints &&
         a.meta.labels == b.meta.labels && a.declared_features == b.declared_features;
}

bool IsDown(const api::Node& node) {
  return std::ranges::any_of(node.taints, [](const api::Taint& taint) {
    return taint.key == "node.kubernetes.io/not-ready" || taint.key == "node.kubernetes.io/unreachable" ||
           taint.key == "node.kubernetes.io/out-of-service";
  });
}

// The devices of open nodes are counted apart, in CountDevices.
Amounts OfferOf(const Node& node) {
  if (node.open) return node.allocatable.Entries();
  Totals in_use = node.used;
  for (const Pod* pod : node.pods) in_use.Add(node.GpusIn(pod->shape->key.requests));
  for (const Claim* claim : node.claims) in_use.Add(claim->allocation->charges);
  return in_use.Entries();
}

}  // namespace

Node& Ledger::NodeNamed(std::string_view name) {
  if (Node* known = Find(nodes_, name)) return *known;
  Node& node = nodes_[std::string(name)];
  if (spare_ids_.empty()) {
    spare_ids_.emplace_back(nodes_by_id_.size());
    nodes_by_id_.push_back(nullptr);
  }
  node.id = spare_ids_.back();
  spare_ids_.pop_back();
  nodes_by_id_[node.id.index()] = &node;
  ReplaceNode(node, BlankNode(name), false);
  return node;
}

Node* Ledger::NodeOf(const api::Allocation& allocation) {
  if (!allocation.node_selector || allocation.node_selector->terms.size() != 1) return nullptr;
  for (const api::Requirement& field : allocation.node_selector->terms.front().fields) {
    if (field.op == api::Requirement::Operator::kIn && field.values.size() == 1) return &NodeNamed(field.values[0]);
  }
  return nullptr;
}

void Ledger::PutNode(api::Node object) {
  Node& node = NodeNamed(object.meta.name);
  if (node.exists && SchedulesAlike(*node.object, object)) return;
  ReplaceNode(node, std::move(object), true);
  settled_ = false;
}

void Ledger::EraseNode(std::string_view name) {
  Node* node = Find(nodes_, name);
  if (node == nullptr || !node->exists) return;
  ReplaceNode(*node, BlankNode(name), false);
  settled_ = false;
}

void Ledger::ReplaceNode(Node& node, api::Node object, bool exists) {
  if (node.object) queues_.PostCapacity(OfferOf(node), -1);
  if (!exists) {
    absent_nodes_.insert(object.meta.name);
  } else {
    absent_nodes_.erase(object.meta.name);
  }
  const bool had_devices = node.exists && node.in_pool;
  node.exists = exists;
  node.in_pool = api::Matches(pool_, object.meta.labels);
  node.silent = !exists || IsDown(object);
  node.open = node.in_pool && !node.silent && !object.unschedulable;
  if (exists && node.in_pool) {
    inventory_.PutNode(node.id, object);
  } else if (had_devices) {
    inventory_.RemoveNode(node.id);
  }
  node.allocatable = {};
  node.listed.Clear();
  for (const auto& [key, value] : names_.Intern(object.allocatable)) {
    node.allocatable.at(key) = value;
    node.listed.Set(key.index());
  }
  const int32_t listed = WholeAccelerators(node.allocatable);
  node.most_listed = std::max(node.most_listed, listed);
  node.degraded = listed < node.most_listed;
  object.meta.annotations.clear();
  node.object = std::make_shared<const api::Node>(std::move(object));
  queues_.PostCapacity(OfferOf(node), +1);
  neighbours_.PutNode(node.id, node.object);
  volumes_.PutNode(node.id, node.object);
}

void Ledger::DropUnusedNodes() {
  std::erase_if(absent_nodes_, [&](const std::string& name) {
    const Node& node = nodes_.at(name);
    if (!node.pods.empty() || !node.claims.empty()) return false;
    neighbours_.RemoveNode(node.id);
    volumes_.RemoveNode(node.id);
    nodes_by_id_[node.id.index()] = nullptr;
    spare_ids_.push_back(node.id);
    nodes_.erase(name);
    return true;
  });
}

void Ledger::SetPool(const api::LabelSelector& pool) {
  if (std::exchange(pool_, pool) == pool) return;
  for (auto& [name, node] : nodes_) ReplaceNode(node, *node.object, node.exists);
  settled_ = false;
}

void Ledger::SetAcceleratorsLast(bool last) {
  if (std::exchange(accelerators_last_, last) != last) settled_ = false;
}

bool Ledger::Settle() {
  const bool devices_changed = inventory_.Settle();
  const bool nodes_changed = !std::exchange(settled_, true);
  if (!nodes_changed && !devices_changed) return false;
  std::vector<Node*> by_name;
  for (auto& [name, node] : nodes_) {
    if (node.exists) by_name.push_back(&node);
  }
  for (Node* node : by_name) Identify(*node);
  for (Node* node : by_name) RateGpus(*node);
  if (nodes_changed) {
    std::vector<const api::Node*> objects(by_name.size());
    std::ranges::transform(by_name, objects.begin(), [](const Node* node) { return node->object.get(); });
    network_.Build(objects);
  }
  index_.Reset(std::move(by_name));
  LocateGpus();
  ++epoch_;
  return true;
}

bool Ledger::HasAccelerators(const Node& node) const {
  return node.accelerators > 0 || inventory_.Stock(node.id).has_accelerators;
}

NodeState Ledger::StateOf(const Node& node) const {
  NodeState state{.accelerated = accelerators_last_ && HasAccelerators(node), .free = node.allocatable};
  state.free -= node.used;
  devices::NodeStock stock = inventory_.Stock(node.id);
  Quantity free = Quantity::Millis(stock.free);
  for (const ResourceId key : names_.accelerator_keys()) free += std::max(Quantity(), state.free[key]);
  // Far more than a pod is counted for, and little enough to be added up over any cluster.
  state.free_accelerators = std::min(free, Quantity::Units(1'000'000'000)).MilliValue();
  Spare spare{
      .model = node.model, .whole = stock.untouched + WholeAccelerators(state.free), .holes = std::move(stock.holes)};
  if (node.open && !spare.empty()) state.spare = std::move(spare);
  return state;
}

const NodeIndex& Ledger::index() {
  restocked_.clear();
  inventory_.DrainRestocked(restocked_);
  for (const NodeId id : restocked_) {
    if (const Node* node = nodes_by_id_[id.index()]) index_.Touch(*node);
  }
  index_.Refresh([&](const Node& node) { return StateOf(node); });
  return index_;
}

}  // namespace berth::core
