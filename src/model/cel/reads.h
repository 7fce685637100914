#pragma once

#include <vector>

#include "model/cel/expr.h"
#include "model/cel/selector.h"

namespace berth::cel {

// The attributes and capacities that a checked tree's value or cost can depend on, in the order of first use. None
// of them covers another.
std::vector<Read> FindReads(const Expr& root);

}  // namespace berth::cel
