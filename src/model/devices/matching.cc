#include "model/devices/matching.h"

namespace berth::devices {

void Matching::Reset(size_t bins) {
  room_.assign(bins, 0);
  takers_.clear();
  edges_.clear();
  used_.clear();
}

void Matching::AddTaker(uint32_t count) {
  const auto first = static_cast<uint32_t>(edges_.size());
  takers_.push_back({.missing = count, .first_edge = first, .end_edge = first});
}

void Matching::AddEdge(uint32_t bin) {
  edges_.push_back({.taker = static_cast<uint32_t>(takers_.size() - 1), .bin = bin});
  ++takers_.back().end_edge;
}

bool Matching::Solve() {
  for (Taker& taker : takers_) {
    for (uint32_t edge = taker.first_edge; edge < taker.end_edge && taker.missing > 0; ++edge) {
      if (UseIfRoom(edge)) --taker.missing;
    }
  }
  for (uint32_t i = 0; i < takers_.size(); ++i) {
    for (; takers_[i].missing > 0; --takers_[i].missing) {
      for (Taker& taker : takers_) taker.visited = false;
      if (!Augment(i)) return false;
    }
  }
  return true;
}

bool Matching::UseIfRoom(uint32_t edge) {
  const uint32_t bin = edges_[edge].bin;
  if (edges_[edge].used || (bin != kOpenBin && room_[bin] <= 0)) return false;
  edges_[edge].used = true;
  if (bin != kOpenBin) {
    --room_[bin];
    used_.push_back(edge);
  }
  return true;
}

// Finds the taker one more edge, if need be by having another taker give up its place in a bin for one elsewhere.
bool Matching::Augment(uint32_t taker) {
  takers_[taker].visited = true;
  const uint32_t first = takers_[taker].first_edge;
  const uint32_t end = takers_[taker].end_edge;
  for (uint32_t edge = first; edge < end; ++edge) {
    if (UseIfRoom(edge)) return true;
  }
  for (uint32_t edge = first; edge < end; ++edge) {
    if (edges_[edge].used) continue;
    // NOLINTNEXTLINE(modernize-loop-convert): Augment appends to used_, which may move it.
    for (size_t i = 0; i < used_.size(); ++i) {
      Edge& rival = edges_[used_[i]];
      if (rival.bin != edges_[edge].bin || takers_[rival.taker].visited || !Augment(rival.taker)) continue;
      rival.used = false;
      edges_[edge].used = true;
      used_[i] = edge;
      return true;
    }
  }
  return false;
}

}  // namespace berth::devices
