#pragma once

#include <algorithm>
#include <optional>

#include "base/time.h"

namespace berth::core {

// Nothing stands for never.
inline std::optional<Instant> Earliest(std::optional<Instant> a, std::optional<Instant> b) {
  return a && b ? std::min(a, b) : std::max(a, b);
}

}  // namespace berth::core
