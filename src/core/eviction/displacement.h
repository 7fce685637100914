#pragma once

#include <functional>
#include <optional>

#include "core/eviction/planner.h"

namespace berth::core {

// Pods that may go for a reason of their own, whatever their queues deserve.
struct Displacement {
  Unit pods;
  // With kMove, gangs go whole and what protects them holds. Otherwise nothing does.
  Ground ground = Ground::kMove;
  // For a move. Called while the victims are out and the gang is in, and must leave things so. It finds them new
  // places, and asks `within_bounds` while they are there.
  std::function<bool(const Unit& victims, const std::function<bool()>& within_bounds)> rehouse;
};

// Makes room for the gang's minimum by the least work that will do. A plan is left in the ledger as Planner's are.
std::optional<RoomPlan> Displace(Ledger& ledger, const Budgets& budgets, Gang& gang, Terms terms, Instant now,
                                 const Displacement& displacement);

}  // namespace berth::core
