#pragma once

#include <vector>

#include "core/engine/actions/context.h"
#include "core/engine/overview.h"

namespace berth::core {

// Says why the gang has not evicted the `holders` of the key that it is short of.
void ExplainEviction(Context& context, const GangInfo& gang, const std::vector<const Pod*>& holders, ResourceId key,
                     Diagnosis& diagnosis);

}  // namespace berth::core
