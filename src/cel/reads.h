#pragma once

#include <vector>

#include "cel/expr.h"
#include "cel/selector.h"

namespace berth::cel {

// The attributes and capacities that a checked tree's value or cost can depend on, in the order of first use. None
// of them covers another.
std::vector<Read> FindReads(const Expr& root);

}  // namespace berth::cel
