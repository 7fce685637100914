#pragma once

#include "model/cel/expr.h"
#include "model/cel/limits.h"
#include "model/cel/selector.h"
#include "model/cel/value.h"

namespace berth::cel {

// The value of a checked tree, or a failure. Running out of `meter` is a failure that no operator can discard.
Value Evaluate(const Expr& root, const Device& device, Meter& meter);

}  // namespace berth::cel
