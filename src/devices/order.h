#pragma once

#include "devices/puzzle.h"

namespace berth::devices {

// Sorts an option's candidates into the order in which they are tried, given the picks so far:
//   1. devices without binding conditions, because the pod can start at once;
//   2. the fullest shareable device, then partitions of the fullest parent, so that whole devices stay free;
//   3. partitions of one parent together;
//   4. the order of the node's view.
// Twins that have not been picked must stay in the order of their slots.
void OrderCandidates(Puzzle& puzzle, const Option& option);

}  // namespace berth::devices
