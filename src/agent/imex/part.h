#pragma once

#include <memory>

#include "agent/node/part.h"

namespace berth::agent::imex {

// The node's side of ComputeDomains: a DRA driver with one device, the IMEX channel. A pod that claims it starts once
// nvidia-imex runs with the domain's other nodes as its peers.
std::unique_ptr<Part> MakePart(const Context& context);

}  // namespace berth::agent::imex
