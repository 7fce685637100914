#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "model/devices/puzzle.h"

namespace berth::devices {

// Exchanges the picks of a solved puzzle for the best that serve the same options. In order of weight, the best have
//   1. the fewest devices with binding conditions;
//   2. the most pairs within one island;
//   3. the most devices beside one of each other request, such as a GPU and its NIC;
//   4. the most pairs of one request that are close;
//   5. the shares and partitions that OrderCandidates puts first;
//   6. the fewest links to free devices, so that the best sets stay whole.
// To be beside or close is to share a PCIe root, or else a NUMA node. The search is exhaustive up to a fixed number of
// steps, and after that tries exchanging one device at a time. It changes nothing unless it finds better.
class Connector {
 public:
  void Improve(Puzzle& puzzle);

 private:
  // Less is better.
  struct Cost {
    int64_t waits_to_bind = 0;
    int64_t island_pairs = 0;
    int64_t beside = 0;
    int64_t close_pairs = 0;
    int64_t tiers = 0;
    int64_t links_to_own_kind = 0;
    int64_t links_to_others = 0;

    auto operator<=>(const Cost&) const = default;
  };

  [[nodiscard]] bool HasChoice() const;
  void PriceCandidates(uint32_t option);
  [[nodiscard]] Cost PriceOfPicks() const;
  [[nodiscard]] bool MayPick(const Option& option, const Candidate& candidate) const;
  void KeepIfBetter();
  void Extend(size_t depth, uint32_t next);
  void TryExchanges(size_t pick);
  void PopAll();

  Puzzle* puzzle_ = nullptr;
  // The part of a cost that each slot brings by itself.
  std::vector<Cost> own_costs_;
  std::vector<Pick> best_;
  Cost best_cost_;
  int64_t steps_left_ = 0;
};

}  // namespace berth::devices
