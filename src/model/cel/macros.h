#pragma once

#include "base/result.h"
#include "model/cel/expr.h"

namespace berth::cel {

// Turns a call that does not simply evaluate its arguments (has, cel.bind, the loops, orValue and the like) into
// the Op that it stands for. Leaves any other call as it is.
Result<void, SourceError> ExpandMacro(Expr& call);

}  // namespace berth::cel
