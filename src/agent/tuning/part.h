#pragma once

#include <memory>

#include "agent/node/part.h"
#include "agent/tuning/options.h"

namespace berth::agent {

// Keeps the node as the profile that selects it says, reports on the Node, and restarts it when the roll-out says so.
std::unique_ptr<Part> MakeTuningPart(const Context& context, const TuningOptions& options);

}  // namespace berth::agent
