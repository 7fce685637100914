#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "model/devices/matching.h"
#include "model/devices/puzzle.h"

namespace berth::devices {

// Why the picks so far cannot be completed.
struct Obstacle {
  enum class Kind : uint8_t { kDevices, kCapacity, kCounters };

  Kind kind = Kind::kDevices;
  // The request that cannot be served, or kNone if it is several together.
  uint32_t goal = kNone;
  // The rule that is to blame, if any.
  uint32_t rule = kNone;
};

// How far the search has got: `left` more of the option's candidates from `next` on, then the later goals.
struct Position {
  uint32_t goal = 0;
  // kNone before one is chosen.
  uint32_t option = kNone;
  uint32_t next = 0;
  uint32_t left = 0;
};

// Proves by counting that a position leads nowhere. Each count is optimistic, so that no solution is ever cut off. It
// counts each remaining request alone, then all of them together, and before the first pick also in pairs:
//   - devices, and the shares that each has room for, as a matching;
//   - partitions, by how many each parent has room for;
//   - the least that they draw from each family of meters;
//   - all of the above for each value that a match rule could settle on, and the values left to a distinct rule.
// It does not look at a risky request or past one, since the search must get there to report the error.
class Bounds {
 public:
  std::optional<Obstacle> Check(const Puzzle& puzzle, const Position& position);

  // How many candidates and draws it has looked at since the last call.
  int64_t TakeWork() { return std::exchange(work_, 0); }

 private:
  // What one request still needs. With several alternatives, it is the least that any of them needs.
  struct Need {
    uint32_t count = 0;
    // In live_.
    Range live;
    uint32_t first_rule = 0;
    uint32_t rules = 0;
    bool admin = false;
  };
  struct Load {
    uint32_t group = 0;
    uint32_t member = 0;
    Quantity amount;

    auto operator<=>(const Load&) const = default;
  };
  using Needs = std::span<const Need>;

  Need NeedOf(const Option& option, uint32_t next, uint32_t count);
  std::optional<Obstacle> AddGoal(const Goal& goal);

  std::optional<Obstacle> CheckPairs();
  std::optional<Obstacle> CheckNeeds(Needs needs);
  bool SomeValueServes(Needs needs, const Rule& rule);
  bool EnoughValues(Needs needs, const Rule& rule);

  std::optional<Obstacle::Kind> CheckSupply(Needs needs);
  bool EnoughDevices(Needs needs);
  bool EnoughInParents(Needs needs);
  bool SolveWithinMeters();
  bool EnoughOnMeters(Needs needs);
  void AddFamilyLoads(const Candidate& candidate, bool alone);
  [[nodiscard]] std::span<const Draw> CounterDrawsOf(const Candidate& candidate, bool alone) const;

  const Puzzle* puzzle_ = nullptr;
  int64_t work_ = 0;
  // The latest rule to have ruled out a candidate that fits.
  uint32_t thinned_by_ = kNone;
  std::vector<Need> needs_;
  std::vector<Candidate> live_;
  Matching matching_;
  std::vector<Load> loads_;
  std::vector<Quantity> family_room_;
  std::vector<bool> meter_counted_;
};

}  // namespace berth::devices
