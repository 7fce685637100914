#pragma once

#include <memory>
#include <optional>
#include <string>

#include "agent/node/part.h"
#include "base/string_map.h"

namespace berth::agent {

// The labels of NVIDIA's feature discovery. One without a value is to be removed; the rest of the Node's are left
// alone.
StringMap<std::optional<std::string>> GpuLabels(const NodeState& state);

// Keeps them on the Node.
std::unique_ptr<Part> MakeLabeller(const Context& context);

}  // namespace berth::agent
