#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/ledger/ledger.h"
#include "core/packing/appraiser.h"

namespace berth::core {

// How good a class of nodes is for one pod. It only orders them: whether the pod fits is for the placer to find.
struct Grade {
  // Less is better.
  int64_t loss = 0;
  int64_t tie = 0;
  // See devices::SearchOptions.
  std::optional<int32_t> aim;
};

Grade GradeForSpreading(const Pod& pod, const NodeState& state);

// Grades nodes for Strategy::kPack, by showing the ledger and the pods that come to an Appraiser. No trial undoes what
// it has learnt, and a restart forgets it.
class Packer {
 public:
  // What the pod asks, whose feasible nodes must be surveyed. Learns from each pod once.
  packing::Ask Meet(Ledger& ledger, Pod& pod);
  [[nodiscard]] Grade GradeOf(const packing::Ask& ask, const NodeState& state) const;

 private:
  void SurveyFleet(const Ledger& ledger);
  void Reappraise(const NodeIndex& index);

  packing::Appraiser appraiser_;
  uint64_t epoch_ = 0;
  // By model, the most accelerators that one node has.
  std::vector<int32_t> largest_;
  // For each large kind of node, a pod that would fill it.
  std::vector<packing::Ask> giants_;
  size_t pods_since_update_ = 0;
};

}  // namespace berth::core
