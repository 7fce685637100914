#pragma once

#include <string_view>

#include "base/result.h"
#include "model/cel/expr.h"

namespace berth::cel {

// The tree has its macros expanded, and is at most kMaxDepth high. The error is the first in the source.
Result<ExprPtr, SourceError> Parse(std::string_view source);

}  // namespace berth::cel
