#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "core/engine/actions/context.h"
#include "core/eviction/planner.h"

namespace berth::core {

// Whether it, its group or its queue has agreed to moves.
bool IsMovable(const Pod& pod);

// Plans which gangs to move, and where to, so that one fits which only fragmentation keeps out. For one plan.
class Mover {
 public:
  // With `as_if_agreed`, any gang that may be evicted counts as movable.
  Mover(Context& context, bool as_if_agreed) : context_(context), as_if_agreed_(as_if_agreed) {}

  // Leaves the plan in the ledger as Planner does.
  std::optional<RoomPlan> Plan(GangInfo& gang, const Terms& terms);
  // Keeps the new places of the gangs that the plan moves.
  void KeepNewPlaces();
  // For people: the nodes to which a gang of the plan goes.
  [[nodiscard]] std::set<std::string> Destinations(Gang& gang) const;

 private:
  [[nodiscard]] Unit Candidates(const GangInfo& claimant) const;
  bool Rehouse(const Unit& victims, const Terms& terms, const std::function<bool()>& within_bounds);
  bool PlaceAgain(GangInfo& gang, const Unit& pods, Terms terms);

  Context& context_;
  bool as_if_agreed_;
  std::map<GangInfo*, std::vector<Seat>, GangsByKey> new_places_;
  // The gangs for which a draft found no new place.
  std::set<const Gang*> stuck_;
  int64_t least_stuck_ = INT64_MAX;
};

}  // namespace berth::core
