#include "base/time.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "base/precise_time.h"
#include "base/quantity.h"

namespace berth {
namespace {

namespace chrono = std::chrono;

constexpr int64_t kNanosPerSecond = 1'000'000'000;

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

// In `shape`, a 0 stands for any digit.
bool HasShape(std::string_view text, std::string_view shape) {
  return std::ranges::equal(text, shape, [](char c, char wanted) { return wanted == '0' ? IsDigit(c) : c == wanted; });
}

int NumberAt(std::string_view text, size_t start, size_t length) {
  int number = 0;
  for (const char digit : text.substr(start, length)) number = (number * 10) + (digit - '0');
  return number;
}

// Takes the digits that follow a decimal point, and gives that share of `unit`, rounded down.
int64_t TakeFraction(std::string_view& text, int64_t unit) {
  size_t length = 0;
  while (length < text.size() && IsDigit(text[length])) ++length;
  int64_t share = 0;
  for (size_t i = length; i-- > 0;) share = (share + ((text[i] - '0') * unit)) / 10;
  text.remove_prefix(length);
  return share;
}

std::optional<chrono::minutes> ParseOffset(std::string_view text) {
  if (text == "Z") return chrono::minutes(0);
  if (!HasShape(text, "+00:00") && !HasShape(text, "-00:00")) return std::nullopt;
  const int hours = NumberAt(text, 1, 2);
  const int minutes = NumberAt(text, 4, 2);
  if (hours > 23 || minutes > 59) return std::nullopt;
  return chrono::minutes(((hours * 60) + minutes) * (text[0] == '-' ? -1 : 1));
}

std::optional<PreciseTime> ReadTime(std::string_view text) {
  constexpr std::string_view kShape = "0000-00-00T00:00:00";
  if (!HasShape(text.substr(0, kShape.size()), kShape)) return std::nullopt;
  const chrono::year_month_day date = chrono::year(NumberAt(text, 0, 4)) / NumberAt(text, 5, 2) / NumberAt(text, 8, 2);
  const chrono::hours hours(NumberAt(text, 11, 2));
  const chrono::minutes minutes(NumberAt(text, 14, 2));
  const chrono::seconds seconds(NumberAt(text, 17, 2));
  if (!date.ok() || hours.count() > 23 || minutes.count() > 59 || seconds.count() > 59) return std::nullopt;

  text.remove_prefix(kShape.size());
  chrono::nanoseconds fraction{};
  if (HasShape(text.substr(0, 2), ".0")) {
    text.remove_prefix(1);
    fraction = chrono::nanoseconds(TakeFraction(text, kNanosPerSecond));
  }
  const std::optional<chrono::minutes> offset = ParseOffset(text);
  if (!offset) return std::nullopt;
  return PreciseTime{.seconds = chrono::sys_days(date) + hours + minutes + seconds - *offset, .fraction = fraction};
}

std::string DateAndClock(chrono::sys_seconds time) {
  const chrono::sys_days day = chrono::floor<chrono::days>(time);
  const chrono::year_month_day date(day);
  const int64_t seconds = (time - day).count();
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()), seconds / 3600,
                     seconds / 60 % 60, seconds % 60);
}

// Such as ".25", or nothing for zero.
std::string ShortestFraction(int64_t nanos) {
  if (nanos == 0) return "";
  std::string text = fmt::format(".{:09}", nanos);
  text.erase(text.find_last_not_of('0') + 1);
  return text;
}

// Takes one number and its unit, such as "1.5h", and gives the nanoseconds.
std::optional<Int128> TakeDurationPart(std::string_view& text) {
  static constexpr std::array<std::pair<std::string_view, int64_t>, 8> kUnits = {{
      {"ns", 1},
      {"us", 1000},
      {"\u00b5s", 1000},
      {"\u03bcs", 1000},
      {"ms", 1'000'000},
      {"s", kNanosPerSecond},
      {"m", 60 * kNanosPerSecond},
      {"h", 3600 * kNanosPerSecond},
  }};
  constexpr std::string_view kNumeric = "0123456789.";
  std::string_view number = text.substr(0, text.find_first_not_of(kNumeric));
  text.remove_prefix(number.size());
  const std::string_view name = text.substr(0, text.find_first_of(kNumeric));
  text.remove_prefix(name.size());
  const auto* unit = std::ranges::find(kUnits, name, &std::pair<std::string_view, int64_t>::first);
  if (unit == kUnits.end() || number.empty() || number == ".") return std::nullopt;

  Int128 nanos = 0;
  for (; !number.empty() && IsDigit(number[0]); number.remove_prefix(1)) {
    nanos = (nanos * 10) + (Int128{number[0] - '0'} * unit->second);
    if (nanos > UINT64_MAX) return std::nullopt;
  }
  if (!number.empty()) number.remove_prefix(1);
  nanos += TakeFraction(number, unit->second);
  if (!number.empty()) return std::nullopt;
  return nanos;
}

std::optional<chrono::nanoseconds> ReadDuration(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  if (text == "0") return chrono::nanoseconds(0);
  if (text.empty()) return std::nullopt;
  Int128 total = 0;
  while (!text.empty()) {
    const std::optional<Int128> part = TakeDurationPart(text);
    if (!part) return std::nullopt;
    total += negative ? -*part : *part;
  }
  if (total > INT64_MAX || total < INT64_MIN) return std::nullopt;
  return chrono::nanoseconds(static_cast<int64_t>(total));
}

}  // namespace

Result<PreciseTime> ParsePreciseTime(std::string_view text) {
  if (const std::optional<PreciseTime> time = ReadTime(text)) return *time;
  return Fail(fmt::format("\"{}\" is not a time, such as 2025-01-31T09:30:00Z", text));
}

std::string FormatPreciseTime(PreciseTime time) {
  return DateAndClock(time.seconds) + ShortestFraction(time.fraction.count()) + "Z";
}

Result<chrono::nanoseconds> ParsePreciseDuration(std::string_view text) {
  if (const std::optional<chrono::nanoseconds> duration = ReadDuration(text)) return *duration;
  return Fail(fmt::format("\"{}\" is not a duration, such as 90s or 1h30m", text));
}

Result<Instant> ParseTime(std::string_view text) {
  const Result<PreciseTime> time = ParsePreciseTime(text);
  if (!time) return std::unexpected(time.error());
  return time->seconds + chrono::floor<Duration>(time->fraction);
}

std::string FormatTime(Instant time) { return DateAndClock(chrono::floor<chrono::seconds>(time)) + "Z"; }

std::string FormatMicroTime(Instant time) {
  const chrono::sys_seconds whole = chrono::floor<chrono::seconds>(time);
  return fmt::format("{}.{:03}000Z", DateAndClock(whole), (time - whole).count());
}

Result<Duration> ParseDuration(std::string_view text) {
  const Result<chrono::nanoseconds> duration = ParsePreciseDuration(text);
  if (!duration) return std::unexpected(duration.error());
  if (duration->count() < 0) return Fail(fmt::format("the duration \"{}\" is negative", text));
  return chrono::floor<Duration>(*duration);
}

std::string FormatDuration(Duration duration) {
  const std::string_view sign = duration.count() < 0 ? "-" : "";
  const auto count = static_cast<uint64_t>(duration.count());
  const uint64_t millis = sign.empty() ? count : -count;
  if (millis == 0) return "0s";
  if (millis < 1000) return fmt::format("{}{}ms", sign, millis);
  const uint64_t minutes = millis / 60'000;
  std::string text(sign);
  if (minutes >= 60) text += fmt::format("{}h", minutes / 60);
  if (minutes > 0) text += fmt::format("{}m", minutes % 60);
  const auto nanos = static_cast<int64_t>(millis % 1000) * 1'000'000;
  return fmt::format("{}{}{}s", text, millis / 1000 % 60, ShortestFraction(nanos));
}

}  // namespace berth
