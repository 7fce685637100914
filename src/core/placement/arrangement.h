#pragma once

#include <cstdint>

#include "core/ledger/ledger.h"
#include "core/placement/terms.h"

namespace berth::core {

// Whether where the pod goes decides where other members can.
bool Anchors(const Pod& pod);

enum class Arrangement : uint8_t { kFound, kNone, kOutOfBudget };

// Searches for nodes for all of the pods, where putting each on its best node has failed. Assumes them if it finds
// some, and otherwise changes nothing.
//
// Pods of one kind need no search, since one takes the same room wherever it goes, unless affinity ties them to the
// first one's domain. So it backtracks over the rarer kinds and over that first pod, and fills in the commonest kind
// greedily. Beforehand it refuses what counting alone rules out.
Arrangement Arrange(Ledger& ledger, const Unit& pods, const Terms& terms);

}  // namespace berth::core
