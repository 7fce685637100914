#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "base/result.h"

namespace berth {

using Duration = std::chrono::milliseconds;
using Instant = std::chrono::sys_time<Duration>;

// RFC 3339, with any offset and fraction.
Result<Instant> ParseTime(std::string_view text);
// RFC 3339 in UTC, in whole seconds, as in Kubernetes' Time.
std::string FormatTime(Instant time);
// With six fractional digits, as in Kubernetes' MicroTime.
std::string FormatMicroTime(Instant time);

// Go's spelling, such as "90s" or "1h30m". Negative durations are errors.
Result<Duration> ParseDuration(std::string_view text);
std::string FormatDuration(Duration duration);

}  // namespace berth
