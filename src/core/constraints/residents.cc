#include "core/constraints/residents.h"

#include <algorithm>

#include "base/check.h"
#include "base/string_map.h"
#include "core/constraints/label_index.h"

namespace berth::core {
namespace {

constexpr size_t kMostIndexedKeys = 16;

}  // namespace

void Residents::Add(const api::Pod& pod, NodeId node) {
  if (node.index() >= pods_.size()) pods_.resize(node.index() + 1);
  pods_[node.index()].push_back(&pod);
  for (KeyIndex& index : indexes_) index.changed.Set(node.index());
}

void Residents::Remove(const api::Pod& pod, NodeId node) {
  Check(node.index() < pods_.size(), "a pod is removed from a node that it was added to");
  std::vector<const api::Pod*>& pods = pods_[node.index()];
  // From the back, where a trial finds what it has just added.
  const auto found = std::find(pods.rbegin(), pods.rend(), &pod);
  Check(found != pods.rend(), "a pod is removed from a node that it was added to");
  *found = pods.back();
  pods.pop_back();
  for (KeyIndex& index : indexes_) index.changed.Set(node.index());
}

std::span<const api::Pod* const> Residents::On(NodeId node) const {
  if (node.index() >= pods_.size()) return {};
  return pods_[node.index()];
}

Bitset Residents::NodesWith(const api::Requirement* requirement) {
  Bitset nodes;
  if (requirement == nullptr || requirement->op != api::Requirement::Operator::kIn) {
    for (size_t node = 0; node < pods_.size(); ++node) nodes.Set(node);
    return nodes;
  }
  if (requirement->values.empty()) return nodes;

  KeyIndex& index = IndexOf(requirement->key);
  index.values_by_node.resize(pods_.size());
  for (size_t node = index.changed.Next(0); node != Bitset::kEnd; node = index.changed.Next(node + 1)) {
    Refresh(index, NodeId(node));
  }
  index.changed.Clear();
  for (const std::string& value : requirement->values) {
    const size_t hash = StringHash()(value);
    auto entry = index.nodes_by_value.lower_bound({hash, NodeId(0)});
    for (; entry != index.nodes_by_value.end() && entry->first == hash; ++entry) nodes.Set(entry->second.index());
  }
  return nodes;
}

Residents::KeyIndex& Residents::IndexOf(const std::string& key) {
  auto found = std::ranges::find(indexes_, key, &KeyIndex::key);
  if (found == indexes_.end()) {
    if (indexes_.size() == kMostIndexedKeys) indexes_.pop_back();
    indexes_.push_back({.key = key, .changed = NodesWith(nullptr)});
    found = indexes_.end() - 1;
  }
  std::rotate(indexes_.begin(), found, found + 1);
  return indexes_.front();
}

void Residents::Refresh(KeyIndex& index, NodeId node) const {
  std::vector<size_t> values;
  for (const api::Pod* pod : On(node)) {
    if (const std::string* value = ValueOf(pod->meta, index.key)) values.push_back(StringHash()(*value));
  }
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());

  std::vector<size_t>& known = index.values_by_node[node.index()];
  for (const size_t value : known) {
    if (!std::ranges::binary_search(values, value)) index.nodes_by_value.erase({value, node});
  }
  for (const size_t value : values) {
    if (!std::ranges::binary_search(known, value)) index.nodes_by_value.emplace(value, node);
  }
  known = std::move(values);
}

}  // namespace berth::core
