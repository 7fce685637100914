#pragma once

#include <cstdint>

#include "model/devices/bounds.h"
#include "model/devices/puzzle.h"

namespace berth::devices {

struct Outcome {
  enum class Kind : uint8_t { kSolved, kImpossible, kOutOfBudget, kUnreadableDevice, kAllBreaksRule };

  Kind kind = Kind::kImpossible;
  // With kImpossible.
  Obstacle obstacle;
  // With the last two kinds: where the search stopped.
  uint32_t option = kNone;
  uint32_t slot = kNone;
};

// Finds the first solution, depth first over requests, their alternatives and their candidates, and leaves it in the
// puzzle's picks. Most claims are served by taking the first candidate that fits each time, so that is tried first.
// Only if it fails does the search start again, backtracking and pruned by Bounds and twins.
class Search {
 public:
  // Takes the steps that it makes from `budget`: one for each candidate picked, and one for a batch of counting.
  Outcome Run(Puzzle& puzzle, int64_t& budget);

 private:
  bool Serve(uint32_t goal_index, int64_t claim_results);
  bool Fill(Position position, int64_t claim_results);
  bool MayLeadOn(const Position& position);
  bool Spend();
  bool Stop(Outcome::Kind kind, uint32_t option = kNone, uint32_t slot = kNone);

  Puzzle* puzzle_ = nullptr;
  Bounds bounds_;
  int64_t budget_ = 0;
  bool thorough_ = false;
  bool stopped_ = false;
  Outcome outcome_;
};

}  // namespace berth::devices
