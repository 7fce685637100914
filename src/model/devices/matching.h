#pragma once

#include <cstdint>
#include <vector>

namespace berth::devices {

// Decides whether takers can each have their count of edges, where an edge leads to a bin of limited size.
class Matching {
 public:
  // An edge to this bin is always available.
  static constexpr uint32_t kOpenBin = UINT32_MAX;

  // Starts again with that many bins, each of size 0.
  void Reset(size_t bins);
  int32_t& size_of(uint32_t bin) { return room_[bin]; }
  void AddTaker(uint32_t count);
  // For the latest taker.
  void AddEdge(uint32_t bin);

  bool Solve();

 private:
  struct Edge {
    uint32_t taker = 0;
    uint32_t bin = 0;
    bool used = false;
  };
  struct Taker {
    uint32_t missing = 0;
    uint32_t first_edge = 0;
    uint32_t end_edge = 0;
    bool visited = false;
  };

  bool UseIfRoom(uint32_t edge);
  bool Augment(uint32_t taker);

  std::vector<int32_t> room_;
  std::vector<Taker> takers_;
  std::vector<Edge> edges_;
  std::vector<uint32_t> used_;
};

}  // namespace berth::devices
