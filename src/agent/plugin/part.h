#pragma once

#include <memory>

#include "agent/node/part.h"
#include "agent/plugin/settings.h"

namespace berth::agent::plugin {

// Offers the node's GPUs to pods, through DRA or as a device plugin. No GPU is offered one way while it is offered or
// held the other way, whether by this instance of the agent or by an earlier one, or by another plugin.
std::unique_ptr<Part> MakePart(const Context& context, const Settings& settings);

}  // namespace berth::agent::plugin
