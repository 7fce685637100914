#pragma once

#include <span>
#include <string>

#include "model/devices/inventory.h"
#include "model/devices/puzzle.h"

namespace berth::devices {

// Writes out the picks of a solved puzzle as each claim's status.allocation.
Solution BuildSolution(const Puzzle& puzzle, std::span<const Wanted> claims, const std::string& node_name);

}  // namespace berth::devices
