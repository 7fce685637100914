#pragma once

#include "base/result.h"
#include "model/cel/expr.h"
#include "model/cel/limits.h"

namespace berth::cel {

// Resolves the names in a parsed tree, gives each node its type and each call its overloads, and works out constant
// lists, maps and conversions. It refuses what the API server refuses, so that a manifest fails alike offline.
Result<void, SourceError> CheckTypes(Expr& root, Meter& meter);

}  // namespace berth::cel
