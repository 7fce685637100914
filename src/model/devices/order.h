#pragma once

#include "model/devices/puzzle.h"

namespace berth::devices {

// Sorts an option's candidates into the order in which they are tried, given the picks so far:
//   1. devices without binding conditions, because the pod can start at once;
//   2. accelerators with the room that the puzzle aims at;
//   3. the fullest shareable device, then partitions of the fullest parent, so that whole devices stay free;
//   4. partitions of one parent together;
//   5. the order of the node's view.
// Twins that have not been picked must stay in the order of their slots.
void OrderCandidates(Puzzle& puzzle, const Option& option);

// Whether the first three of those put neither before the other.
bool PackAlike(const Puzzle& puzzle, const Candidate& a, const Candidate& b);

}  // namespace berth::devices
