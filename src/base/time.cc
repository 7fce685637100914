#include "base/time.h"

#include <absl/strings/str_replace.h>
#include <absl/time/time.h>
#include <fmt/core.h>

#include <optional>

#include "base/precise_time.h"

namespace berth {
namespace {

namespace chrono = std::chrono;

// Abseil also takes what Kubernetes refuses: short fields, a leap second, other offsets, and words such as
// "infinite-future".
bool IsStrictlySpelt(std::string_view text) {
  constexpr size_t kShortest = std::string_view("2025-01-31T09:30:00Z").size();
  if (text.size() < kShortest || text[4] != '-' || text[10] != 'T' || text[16] != ':' || text[17] > '5') return false;
  return text.ends_with('Z') || (text.size() >= kShortest + 5 && text[text.size() - 3] == ':');
}

std::optional<PreciseTime> ReadTime(std::string_view text) {
  absl::Time time;
  if (!IsStrictlySpelt(text) || !absl::ParseTime(absl::RFC3339_full, {text.data(), text.size()}, &time, nullptr)) {
    return std::nullopt;
  }
  const int64_t seconds = absl::ToUnixSeconds(time);
  return PreciseTime{.seconds = chrono::sys_seconds(chrono::seconds(seconds)),
                     .fraction = absl::ToChronoNanoseconds(time - absl::FromUnixSeconds(seconds))};
}

std::string InUtc(const char* format, absl::Time time) { return absl::FormatTime(format, time, absl::UTCTimeZone()); }

absl::Time TimeOf(Instant time) { return absl::FromUnixMillis(time.time_since_epoch().count()); }

std::optional<chrono::nanoseconds> ReadDuration(std::string_view text) {
  const std::string plain = absl::StrReplaceAll({text.data(), text.size()}, {{"\u00b5", "u"}, {"\u03bc", "u"}});
  absl::Duration duration;
  if (!absl::ParseDuration(plain, &duration) || duration > absl::Nanoseconds(INT64_MAX) ||
      duration < absl::Nanoseconds(INT64_MIN)) {
    return std::nullopt;
  }
  return absl::ToChronoNanoseconds(duration);
}

}  // namespace

Result<PreciseTime> ParsePreciseTime(std::string_view text) {
  if (const std::optional<PreciseTime> time = ReadTime(text)) return *time;
  return Fail(fmt::format("\"{}\" is not a time, such as 2025-01-31T09:30:00Z", text));
}

std::string FormatPreciseTime(PreciseTime time) {
  return InUtc("%E4Y-%m-%dT%H:%M:%E*SZ",
               absl::FromUnixSeconds(time.seconds.time_since_epoch().count()) + absl::FromChrono(time.fraction));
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

std::string FormatTime(Instant time) { return InUtc("%E4Y-%m-%dT%H:%M:%SZ", TimeOf(time)); }

std::string FormatMicroTime(Instant time) { return InUtc("%E4Y-%m-%dT%H:%M:%E6SZ", TimeOf(time)); }

Result<Duration> ParseDuration(std::string_view text) {
  const Result<chrono::nanoseconds> duration = ParsePreciseDuration(text);
  if (!duration) return std::unexpected(duration.error());
  if (duration->count() < 0) return Fail(fmt::format("the duration \"{}\" is negative", text));
  return chrono::floor<Duration>(*duration);
}

// Abseil leaves out the units that are zero, which Go writes.
std::string FormatDuration(Duration duration) {
  std::string text = absl::FormatDuration(absl::FromChrono(duration));
  if (const size_t hours = text.find('h'); hours != std::string::npos && !text.contains('m'))
    text.insert(hours + 1, "0m");
  if (text.ends_with('s')) return text;
  return text == "0" ? "0s" : text + "0s";
}

}  // namespace berth
