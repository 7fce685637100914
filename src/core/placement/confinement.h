#pragma once

#include <cstddef>
#include <functional>

#include "core/ledger/ledger.h"
#include "core/placement/terms.h"

// Keeps pods within a network domain or an NVLink clique, by fencing off one domain after another and assuming them
// there in whatever way the caller would have anyway. Domains are measured first, so that few are tried.
namespace berth::core {

// Assumes one pod, or changes nothing.
using PlaceOne = std::function<Result<void, Refusal>(Pod&)>;
// Assumes several.
using Placing = std::function<Result<void, Refusal>()>;
// Tries one of several ways to seat pods.
using PlacingWay = std::function<bool(size_t index)>;

struct Placer {
  Ledger& ledger;
  // The terms that `seat` goes by. Fences are set here, and taken down again.
  Terms& terms;
  PlaceOne place;
  // Set if `seat` removes pods out of the way. It takes the least harmful of so many ways that works, or changes
  // nothing. Preferences then count for nothing, and any tier within a limit is as good as another.
  std::function<bool(size_t count, const PlacingWay& way)> cheapest;
  // Set likewise. By rank, the nodes on which it might make room for a pod.
  std::function<const Bitset&(const Pod& pod)> within_reach;

  // The same, or if that is not set, the first way that works.
  [[nodiscard]] bool Choose(size_t count, const PlacingWay& way) const;
  // Changes nothing, not even what has been removed, if the assuming fails.
  [[nodiscard]] Result<void, Refusal> Atomically(const Placing& placing) const;
};

// Each does `assuming` within the gang's domain and its pods' cliques, or changes nothing.
Result<Unit, Refusal> ConfineMinimum(const Placer& placer, const Gang& gang,
                                     const std::function<Result<Unit, Refusal>()>& placing);
Result<void, Refusal> ConfineElastic(const Placer& placer, const Unit& unit, const Placing& placing);

// The same within the domain of the unit's subgroup.
Result<void, Refusal> ConfineSubgroup(const Placer& placer, const Unit& unit, const Placing& placing);

}  // namespace berth::core
