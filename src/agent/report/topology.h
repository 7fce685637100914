#pragma once

#include <memory>

#include "agent/node/part.h"

namespace berth::agent {

// Keeps this node's NodeResourceTopology, from what the kubelet has and has handed out.
std::unique_ptr<Part> MakeTopologyReporter(const Context& context);

}  // namespace berth::agent
