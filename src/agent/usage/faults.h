#pragma once

#include <memory>

#include "agent/node/part.h"

namespace berth::agent {

// Tells of each failed GPU in an event on the Node and on every pod that holds it. With `evict`, it also evicts the
// pods that were there before the failure, as their disruption budgets allow.
std::unique_ptr<Part> MakeFaultResponder(const Context& context, bool evict);

}  // namespace berth::agent
