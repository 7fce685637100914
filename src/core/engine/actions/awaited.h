#pragma once

#include <string>
#include <vector>

#include "core/engine/actions/context.h"

// What a gang with a nomination still waits for.
namespace berth::core {

struct AwaitedPod {
  const Pod* pod = nullptr;
  // When its notice and its grace period will be over.
  Instant due;
};

// The pods that have to stop before the gang starts, by namespace and name.
std::vector<AwaitedPod> AwaitedPods(Context& context, const GangInfo& gang);

// For its pods' condition, so it names only those of its own namespace.
std::string DescribeAwaited(Context& context, const GangInfo& gang);

}  // namespace berth::core
