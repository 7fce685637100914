#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <vector>

#include "base/bitset.h"
#include "core/ledger/records.h"

namespace berth::core {

// The accelerators that packing counts on: a device plugin's and DRA devices alike, but no partitions, and none of a
// node that is not open.
struct Spare {
  // Zero if it is empty.
  uint32_t model = 0;
  int32_t whole = 0;
  // See devices::NodeStock.
  std::vector<int32_t> holes;

  [[nodiscard]] bool empty() const { return whole == 0 && holes.empty(); }
  auto operator<=>(const Spare&) const = default;
};

// What a node has free. Less is a tighter fit, and nodes without accelerators come first.
struct NodeState {
  bool accelerated = false;
  // In thousandths of a device.
  int64_t free_accelerators = 0;
  Totals free;
  Spare spare;

  auto operator<=>(const NodeState&) const = default;
};

// The nodes in one state.
struct NodeClass {
  // By rank.
  Bitset members;
  size_t size = 0;
};

// Groups the existing nodes by state, so that a decision looks at each state once.
class NodeIndex {
 public:
  using Classes = std::map<NodeState, NodeClass>;

  static constexpr int64_t kMostLevels = 16;

  // Starts afresh with these nodes, and ranks them in the order given.
  void Reset(std::vector<Node*> by_name);
  // Notes that the node's state may have changed.
  void Touch(const Node& node);

  // Files the touched nodes under the states that `state_of` gives.
  template <typename StateOf>
  void Refresh(const StateOf& state_of) {
    for (const size_t rank : touched_) File(rank, state_of(*by_rank_[rank]));
    touched_.clear();
  }

  [[nodiscard]] const Classes& classes() const { return classes_; }
  [[nodiscard]] const std::vector<Node*>& by_rank() const { return by_rank_; }
  // The sum of what the nodes have free, with an overbooked node counted as full.
  [[nodiscard]] const Totals& free() const { return free_; }
  [[nodiscard]] Quantity free_accelerators() const { return free_accelerators_; }
  // By rank, the nodes that have so many thousandths free, rounded down to whole accelerators and to kMostLevels.
  [[nodiscard]] const Bitset& WithAccelerators(int64_t thousandths) const { return at_least_[LevelOf(thousandths)]; }
  [[nodiscard]] const NodeState& StateOf(const Node& node) const { return filed_[node.rank]->first; }

 private:
  static size_t LevelOf(int64_t thousandths) { return std::clamp<int64_t>(thousandths / 1000, 0, kMostLevels); }
  void File(size_t rank, NodeState state);

  Classes classes_;
  Totals free_;
  Quantity free_accelerators_;
  std::array<Bitset, kMostLevels + 1> at_least_;
  std::vector<Node*> by_rank_;
  std::vector<Classes::iterator> filed_;
  std::vector<size_t> touched_;
  Bitset is_touched_;
};

}  // namespace berth::core
