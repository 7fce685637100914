#pragma once

#include <cstddef>
#include <functional>

#include "core/ledger/ledger.h"
#include "core/placement/terms.h"

// Keeps pods within a network domain or an NVLink clique, by fencing off one domain after another and seating them
// there in whatever way the caller would have anyway. Domains are measured first, so that few are tried.
namespace berth::core {

// Seats one pod, or changes nothing.
using SeatOne = std::function<Result<void, Refusal>(Pod&)>;
// Seats several.
using Seating = std::function<Result<void, Refusal>()>;
// Tries one of several ways to seat pods.
using SeatingWay = std::function<bool(size_t index)>;

struct Seater {
  Ledger& ledger;
  // The terms that `seat` goes by. Fences are set here, and taken down again.
  Terms& terms;
  SeatOne seat;
  // Set if `seat` lifts pods out of the way. It takes the least harmful of so many ways that works, or changes nothing.
  // Preferences then count for nothing, and any tier within a limit is as good as another.
  std::function<bool(size_t count, const SeatingWay& way)> least_harmful;
  // Set likewise. By rank, the nodes on which it might make room for a pod.
  std::function<const Bitset&(const Pod& pod)> within_reach;

  // The same, or if that is not set, the first way that works.
  [[nodiscard]] bool Choose(size_t count, const SeatingWay& way) const;
  // Changes nothing, not even what has been lifted, if the seating fails.
  [[nodiscard]] Result<void, Refusal> Atomically(const Seating& seating) const;
};

// Each does `seating` within the gang's domain and its pods' cliques, or changes nothing.
Result<Unit, Refusal> ConfineMinimum(const Seater& seater, const Gang& gang,
                                     const std::function<Result<Unit, Refusal>()>& seating);
Result<void, Refusal> ConfineElastic(const Seater& seater, const Unit& unit, const Seating& seating);

// The same within the domain of the unit's subgroup.
Result<void, Refusal> ConfineSubgroup(const Seater& seater, const Unit& unit, const Seating& seating);

}  // namespace berth::core
