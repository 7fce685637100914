#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/bitset.h"
#include "base/id.h"
#include "k8s/api/pod.h"

namespace berth::core {

// The pods on each node, and which nodes hold a pod with a given label. Add and Remove only mark the node as changed;
// the look-up by label catches up when it is used.
class Residents {
 public:
  void Add(const api::Pod& pod, NodeId node);
  void Remove(const api::Pod& pod, NodeId node);

  [[nodiscard]] std::span<const api::Pod* const> On(NodeId node) const;
  // The indexes of some nodes, among them every one with a pod that meets `requirement`, or with any pod if it is
  // null. Its key may be kNamespaceKey.
  [[nodiscard]] Bitset NodesWith(const api::Requirement* requirement);

 private:
  // The values of one label, held as hashes: a collision only adds a node to look at.
  struct KeyIndex {
    std::string key;
    Bitset changed;
    // Sorted.
    std::vector<std::vector<size_t>> values_by_node;
    std::set<std::pair<size_t, NodeId>> nodes_by_value;
  };

  KeyIndex& IndexOf(const std::string& key);
  void Refresh(KeyIndex& index, NodeId node) const;

  std::vector<std::vector<const api::Pod*>> pods_;
  // The most recently used first.
  std::vector<KeyIndex> indexes_;
};

}  // namespace berth::core
