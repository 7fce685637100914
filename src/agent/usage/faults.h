#pragma once

#include <memory>
#include <optional>

#include "agent/node/part.h"

namespace berth::agent {

// Tells of each failed GPU in an event on the Node and on every pod that holds it. If `evict` is true, it also evicts
// the pods that were there before the failure, as their disruption budgets allow. If it is absent, it names on the Node
// those that cannot go on and will be made again, for the scheduler to evict.
std::unique_ptr<Part> MakeFaultResponder(const Context& context, std::optional<bool> evict);

}  // namespace berth::agent
