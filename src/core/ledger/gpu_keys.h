#pragma once

#include <string_view>

#include "core/ledger/records.h"

namespace berth::core {

// How many GPUs one unit of a device plugin's resource is. `product` is the node's, as AsWords gives it.
Quantity GpusInOne(const Node& node, std::string_view resource, std::string_view product);

}  // namespace berth::core
