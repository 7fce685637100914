#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/id.h"
#include "k8s/api/cluster.h"
#include "k8s/api/dra.h"
#include "model/devices/pool.h"
#include "model/devices/view.h"

namespace berth::devices {

// The slices, their pools, and the view that each node has of them. Changes are staged until Settle, so every pointer
// that it hands out stays valid until then.
class Catalogue {
 public:
  struct Changes {
    bool any = false;
    std::vector<Slice*> added;
    // Kept alive for the caller. Later devices reuse the indexes of theirs.
    std::vector<std::unique_ptr<Slice>> retired;
    // Devices that came within reach of a first node, or went out of reach of the last. One may be in both.
    std::vector<const Device*> gained;
    std::vector<const Device*> lost;
  };

  void PutNode(NodeId id, const api::Node& node);
  void RemoveNode(NodeId id);
  void PutSlice(api::ResourceSlice slice);
  void RemoveSlice(std::string_view name);
  // Rebuilds the pools of changed slices, and the views of changed nodes and of the nodes that those pools reach.
  Changes Settle();

  // Both are empty for an unknown node.
  [[nodiscard]] const View& ViewOf(NodeId id) const { return NodeAt(id).view; }
  [[nodiscard]] const std::string& NameOf(NodeId id) const { return NodeAt(id).name; }

  [[nodiscard]] const StringTable<std::unique_ptr<Slice>>& slices() const { return slices_; }
  [[nodiscard]] bool HasDriver(std::string_view driver) const { return slices_by_driver_.contains(driver); }
  [[nodiscard]] bool HasSharedDevices() const { return shared_devices_ > 0; }
  [[nodiscard]] size_t device_count() const { return next_index_ - free_indexes_.size(); }
  Pool* FindPool(std::string_view driver, std::string_view name);

  // Counts a result in (+1) or out (-1), and notes the nodes whose own devices that affects.
  void Book(const api::DeviceResult& result, int sign);
  void DrainRestocked(std::vector<NodeId>& nodes);

 private:
  struct Node {
    View view;
    std::string name;
    // Keys and values, packed: most clusters never need them, and a map of them outweighs the node's devices.
    std::string labels;
    std::vector<Pool*> pools;
    bool stale = false;
    bool restocked = false;
  };

  [[nodiscard]] const Node& NodeAt(NodeId id) const { return id.index() < nodes_.size() ? nodes_[id.index()] : none_; }
  Pool& PoolOf(const std::string& driver, const std::string& name);
  void DropIfUnused(std::string_view driver, std::string_view name);
  void MarkStale(NodeId id);
  void MarkRestocked(NodeId id);

  void ApplyStaged(Changes& changes);
  void List(Slice& slice);
  void Unlist(const Slice& slice);
  void MarkReached(std::span<Slice* const> roaming);

  [[nodiscard]] std::vector<View::Part> PartsReaching(const Node& node) const;
  void RebuildView(NodeId id, Changes& changes);
  void CountReach(NodeId id, int sign, std::vector<const Device*>& crossed);

  Models models_;
  std::vector<Node> nodes_;
  Node none_;
  StringTable<NodeId> node_ids_;
  std::vector<NodeId> stale_;
  std::vector<NodeId> restocked_;
  bool roster_changed_ = false;

  StringTable<std::unique_ptr<Slice>> slices_;
  // Null stands for removal.
  StringMap<std::unique_ptr<Slice>> staged_;
  // A slice is either filed under the node names that it states, or roams and is matched against each node.
  StringTable<std::vector<Slice*>> slices_by_node_;
  std::map<std::string_view, Slice*> roaming_;
  StringMap<int64_t> slices_by_driver_;
  // By driver, then name.
  StringMap<StringTable<Pool>> pools_;
  // Those in which an unlisted device has been released since the last Settle.
  std::set<std::pair<std::string, std::string>> with_released_;

  uint32_t next_index_ = 0;
  std::vector<uint32_t> free_indexes_;
  int64_t shared_devices_ = 0;
};

}  // namespace berth::devices
