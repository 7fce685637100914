#include "core/ledger/node_index.h"

#include <utility>

namespace berth::core {

void NodeIndex::Reset(std::vector<Node*> by_name) {
  classes_.clear();
  free_ = {};
  free_accelerators_ = {};
  at_least_ = {};
  touched_.clear();
  is_touched_.Clear();
  by_rank_ = std::move(by_name);
  filed_.assign(by_rank_.size(), classes_.end());
  for (size_t rank = 0; rank < by_rank_.size(); ++rank) {
    by_rank_[rank]->rank = rank;
    Touch(*by_rank_[rank]);
  }
}

void NodeIndex::Touch(const Node& node) {
  if (node.rank >= by_rank_.size() || by_rank_[node.rank] != &node || is_touched_.Test(node.rank)) return;
  is_touched_.Set(node.rank);
  touched_.push_back(node.rank);
}

void NodeIndex::File(size_t rank, NodeState state) {
  is_touched_.Reset(rank);
  Classes::iterator& filed = filed_[rank];
  if (filed != classes_.end()) {
    if (filed->first == state) return;
    free_.AddPositive(filed->first.free, -1);
    free_accelerators_ -= Quantity::Millis(filed->first.free_accelerators);
    filed->second.members.Reset(rank);
    if (--filed->second.size == 0) {
      // A node that is being filled is alone in its class, and takes the class's storage along.
      auto entry = classes_.extract(filed);
      entry.key() = std::move(state);
      filed = classes_.insert(std::move(entry)).position;
    } else {
      filed = classes_.try_emplace(std::move(state)).first;
    }
  } else {
    filed = classes_.try_emplace(std::move(state)).first;
  }
  filed->second.members.Set(rank);
  ++filed->second.size;
  const size_t level = LevelOf(filed->first.free_accelerators);
  for (size_t i = 0; i < at_least_.size(); ++i) i <= level ? at_least_[i].Set(rank) : at_least_[i].Reset(rank);
  free_.AddPositive(filed->first.free, +1);
  free_accelerators_ += Quantity::Millis(filed->first.free_accelerators);
}

}  // namespace berth::core
