#pragma once

#include <memory>

#include "agent/node/part.h"

namespace berth::agent {

// Keeps on the Node the condition that names the missing step of bring-up, and the list of its GPUs with their states.
std::unique_ptr<Part> MakeStatusReporter(const Context& context);

}  // namespace berth::agent
