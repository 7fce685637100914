#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "base/result.h"

namespace berth {

// The syntax of base/time.h at its full resolution.
struct PreciseTime {
  std::chrono::sys_seconds seconds;
  // Less than a second, and not negative.
  std::chrono::nanoseconds fraction{};

  auto operator<=>(const PreciseTime&) const = default;
};

Result<PreciseTime> ParsePreciseTime(std::string_view text);
// In UTC, with as many fractional digits as it takes.
std::string FormatPreciseTime(PreciseTime time);

// May be negative.
Result<std::chrono::nanoseconds> ParsePreciseDuration(std::string_view text);

}  // namespace berth
