#include "tools/simulate/report/table.h"

#include <fmt/core.h>

#include <cmath>

namespace berth::simulate {

std::string ShortSpan(double seconds) {
  constexpr double kMinute = 60;
  constexpr double kHour = 60 * kMinute;
  constexpr double kDay = 24 * kHour;
  if (seconds < 2 * kMinute) return fmt::format("{:.0f} s", seconds);
  if (seconds < 2 * kHour) return fmt::format("{:.1f} min", seconds / kMinute);
  return seconds < 2 * kDay ? fmt::format("{:.1f} h", seconds / kHour) : fmt::format("{:.1f} d", seconds / kDay);
}

std::string Percent(double fraction) { return fmt::format("{:.2f}%", 100 * fraction); }

std::string Amount(double value) { return fmt::format("{:.12g}", std::round(value * 100) / 100); }

}  // namespace berth::simulate
