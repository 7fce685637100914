#pragma once

#include "cel/expr.h"
#include "cel/limits.h"
#include "cel/selector.h"
#include "cel/value.h"

namespace berth::cel {

// The value of a checked tree, or a failure. Running out of `meter` is a failure that no operator can discard.
Value Evaluate(const Expr& root, const Device& device, Meter& meter);

}  // namespace berth::cel
