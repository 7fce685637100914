#pragma once

#include "core/ledger/ledger.h"
#include "core/placement/confinement.h"
#include "core/placement/terms.h"

namespace berth::core {

// Puts each pod on its best node.
Placer PlainPlacer(Ledger& ledger, Terms& terms);

// Assumes all of the pods without regard to topology, or changes nothing.
Result<void, Refusal> AssumeUnit(Ledger& ledger, const Unit& unit, const PlaceOne& place);

// The functions below keep pods within their domains.

// Assumes members beyond the minimum, or changes nothing.
Result<void, Refusal> AssumeElastic(const Placer& placer, const Unit& unit);

// Assumes what the gang's minimum lacks, one pod after another and without a second thought about any, or changes
// nothing. A pod that finds no seat is passed over if others can make up the minimum.
Result<Unit, Refusal> AssumeMinimum(const Placer& placer, Gang& gang);

// As above with each pod on its best node, and if that fails though another arrangement might not, searches for one
// within the budget.
Result<Unit, Refusal> PlaceMinimum(Ledger& ledger, Gang& gang, const Terms& terms);

}  // namespace berth::core
