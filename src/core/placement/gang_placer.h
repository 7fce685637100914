#pragma once

#include <functional>

#include "core/ledger/ledger.h"
#include "core/placement/terms.h"

namespace berth::core {

// Seats one pod, or changes nothing.
using SeatOne = std::function<Result<void, Refusal>(Pod&)>;

// Seats all of the pods, or changes nothing.
Result<void, Refusal> SeatUnit(Ledger& ledger, const Unit& unit, const SeatOne& seat);

// Seats what the gang's minimum lacks, one pod after another and without a second thought about any, or changes
// nothing. A pod that finds no seat is passed over if others can make up the minimum.
Result<Unit, Refusal> SeatMinimum(Ledger& ledger, Gang& gang, const SeatOne& seat);

// As above with each pod on its best node, and if that fails though another arrangement might not, searches for one
// within the budget.
Result<Unit, Refusal> PlaceMinimum(Ledger& ledger, Gang& gang, const Terms& terms);

}  // namespace berth::core
