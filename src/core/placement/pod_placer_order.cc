// The order in which PodPlacer tries nodes.

#include <algorithm>
#include <functional>
#include <tuple>
#include <vector>

#include "core/placement/packer.h"
#include "core/placement/pod_placer.h"

namespace berth::core {
namespace {

// Packing grades this many classes, the tightest first, before it tries any. That bounds its cost for a pod that fits.
constexpr size_t kMostGraded = 1024;

struct GradedClass {
  bool accelerated = false;
  Grade grade;
  // Its place among equals.
  size_t order = 0;
  const Bitset* members = nullptr;

  bool operator>(const GradedClass& other) const {
    return std::tie(accelerated, grade.loss, grade.tie, order) >
           std::tie(other.accelerated, other.grade.loss, other.grade.tie, other.order);
  }
};

}  // namespace

void PodPlacer::Reorder() {
  // More than any preferences of the pod's own add up to.
  constexpr int64_t kStep = int64_t{1} << 40;
  std::vector<FeasibleNodes::Tier> reordered;
  const auto add = [&](const Bitset& nodes, int64_t preference) {
    for (FeasibleNodes::Tier tier : tiers()) {
      tier.nodes &= nodes;
      tier.preference += preference;
      if (tier.nodes.Next(0) != Bitset::kEnd) reordered.push_back(std::move(tier));
    }
  };
  Bitset kept;
  for (const NodeId id : pod_.gang->kept) {
    if (const Node* node = ledger_.FindNode(id); node != nullptr && node->exists) kept.Set(node->rank);
  }
  add(kept, 2 * kStep);
  if (const BookedNodes* booked = terms_.booked) {
    add(booked->first, kStep);
    add(booked->unbooked, 0);
    add(booked->last, -kStep);
    refusal_.reserved = booked->closed.NextShared(allowed(), 0) != Bitset::kEnd;
  } else {
    add(allowed(), 0);
  }
  open_tiers_ = std::move(reordered);
}

void PodPlacer::ForEachByStrategy(const Visitor& visit) {
  if (terms_.strategy == Strategy::kBestFit) return ForEachCandidate(visit);
  const bool packs = terms_.strategy == Strategy::kPack;
  const packing::Ask ask = packs ? terms_.packer->Meet(ledger_, pod_) : packing::Ask();
  std::vector<GradedClass> heap;
  for (const FeasibleNodes::Tier& tier : tiers()) {
    for (auto entry = FirstClass(); entry != index_.classes().end() || !heap.empty();) {
      for (bool enough = !heap.empty(); !enough && entry != index_.classes().end(); entry = NextClass(entry)) {
        const auto& [state, node_class] = *entry;
        const size_t first = node_class.members.NextShared(tier.nodes, 0);
        if (first == Bitset::kEnd) continue;
        heap.push_back({.accelerated = state.accelerated,
                        .grade = packs ? terms_.packer->GradeOf(ask, state) : GradeForSpreading(pod_, state),
                        .order = packs ? heap.size() : first,
                        .members = &node_class.members});
        std::push_heap(heap.begin(), heap.end(), std::greater<>());
        // A pod that takes no accelerator can do no better than to strand none.
        enough = packs && (heap.size() == kMostGraded || (ask.bites.empty() && heap.front().grade.loss == 0));
      }
      if (heap.empty()) break;
      std::pop_heap(heap.begin(), heap.end(), std::greater<>());
      const Bitset& members = *heap.back().members;
      aim_ = heap.back().grade.aim;
      heap.pop_back();
      for (size_t rank = members.NextShared(tier.nodes, 0); rank != Bitset::kEnd;
           rank = members.NextShared(tier.nodes, rank + 1)) {
        if (!visit(*index_.by_rank()[rank], tier.preference)) return;
      }
    }
  }
}

}  // namespace berth::core
