#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/time.h"

namespace berth::jobs {

// An error unless `name`, such as "Europe/Paris", is in this machine's time zone database.
Result<> CheckTimeZone(std::string_view name);

// When a CronJob runs: five fields, a word such as @daily, or "@every 90m". A time that daylight saving skips comes as
// the clocks change. One that it repeats comes once, unless the schedule names every hour.
class Schedule {
 public:
  // An empty `zone` is UTC. A leading TZ= or CRON_TZ= in `text` replaces it.
  static Result<Schedule> Parse(std::string_view text, std::string_view zone);

  // For @every, both count from `after`.
  [[nodiscard]] std::optional<Instant> First(Instant after) const;
  [[nodiscard]] std::optional<Instant> Last(Instant after, Instant until) const;

  // RFC 3339, with the zone's offset.
  [[nodiscard]] std::string Format(Instant time) const;

 private:
  using Values = std::bitset<64>;

  Result<> ReadFields(const std::vector<std::string_view>& words);
  // In order, on the civil day that is `days` after that of `from`.
  [[nodiscard]] std::vector<Instant> TimesOn(Instant from, int64_t days) const;

  std::string zone_;
  std::optional<Duration> every_;
  Values minutes_;
  Values hours_;
  Values days_;
  Values months_;
  Values weekdays_;
  // Both the day of the month and that of the week are restricted, and cron then takes either.
  bool either_day_ = false;
};

}  // namespace berth::jobs
