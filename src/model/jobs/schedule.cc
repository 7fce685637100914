#include "model/jobs/schedule.h"

#include <absl/time/civil_time.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <chrono>
#include <ranges>
#include <utility>

#include "base/text.h"

namespace berth::jobs {
namespace {

// The longest gap between two 29ths of February.
constexpr int64_t kMostDaysApart = int64_t{8} * 366;
constexpr size_t kHoursInADay = 24;

struct CronField {
  std::string_view name;
  int64_t least = 0;
  int64_t most = 0;
  // Of the values from `least` on.
  std::string_view words;
};

constexpr std::array<CronField, 5> kCronFields = {{
    {"minute", 0, 59, ""},
    {"hour", 0, 23, ""},
    {"day of the month", 1, 31, ""},
    {"month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"},
    {"day of the week", 0, 7, "sun mon tue wed thu fri sat"},
}};

constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kCronWords = {{
    {"@yearly", "0 0 1 1 *"},
    {"@annually", "0 0 1 1 *"},
    {"@monthly", "0 0 1 * *"},
    {"@weekly", "0 0 * * 0"},
    {"@daily", "0 0 * * *"},
    {"@midnight", "0 0 * * *"},
    {"@hourly", "0 * * * *"},
}};

absl::TimeZone ZoneNamed(const std::string& name) {
  absl::TimeZone zone = absl::UTCTimeZone();
  if (!name.empty()) absl::LoadTimeZone(name, &zone);
  return zone;
}

absl::Time AbslTimeOf(Instant time) { return absl::FromUnixMillis(time.time_since_epoch().count()); }

Result<int64_t> ReadCronValue(std::string_view text, const CronField& field) {
  std::string lower(text);
  for (char& each : lower) each = static_cast<char>(std::tolower(static_cast<unsigned char>(each)));
  const std::vector<std::string_view> words = WordsIn(field.words);
  if (const auto word = std::ranges::find(words, lower); word != words.end()) {
    return field.least + (word - words.begin());
  }
  const std::optional<int64_t> value = ParseWholeNumber(text);
  if (value && *value >= field.least && *value <= field.most) return *value;
  return Fail(fmt::format("the {} \"{}\" is not from {} to {}", field.name, text, field.least, field.most));
}

struct CronRange {
  int64_t first = 0;
  int64_t last = 0;
  int64_t step = 1;
  bool unrestricted = false;
};

Result<CronRange> ReadCronRange(std::string_view text, const CronField& field) {
  CronRange range{.first = field.least, .last = field.most};
  const size_t slash = text.find('/');
  if (slash != std::string_view::npos) {
    range.step = std::min(ParseWholeNumber(text.substr(slash + 1)).value_or(0), field.most + 1);
    if (range.step == 0) return Fail(fmt::format("the step in the {} \"{}\" must be above 0", field.name, text));
  }
  const std::string_view span = text.substr(0, slash);
  if (span == "*" || span == "?") {
    range.unrestricted = range.step == 1;
    return range;
  }
  const size_t dash = span.find('-');
  const Result<int64_t> first = ReadCronValue(span.substr(0, dash), field);
  if (!first) return std::unexpected(first.error());
  range.first = *first;
  if (dash != std::string_view::npos) {
    const Result<int64_t> last = ReadCronValue(span.substr(dash + 1), field);
    if (!last) return std::unexpected(last.error());
    range.last = *last;
  } else if (slash == std::string_view::npos) {
    range.last = range.first;
  } else if (field.name == kCronFields.back().name) {
    // "1/2" is Monday, Wednesday and Friday, and does not go on to the second number for Sunday.
    range.last = std::max(range.first, field.most - 1);
  }
  if (range.first > range.last) return Fail(fmt::format("the {} \"{}\" ends before it begins", field.name, text));
  return range;
}

}  // namespace

Result<> CheckTimeZone(std::string_view name) {
  // The library would take a path.
  const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || std::string_view("/_+-").contains(c); };
  absl::TimeZone zone;
  if (!name.empty() && std::isupper(static_cast<unsigned char>(name.front())) != 0 &&
      std::ranges::all_of(name, plain) && absl::LoadTimeZone(std::string(name), &zone)) {
    return {};
  }
  return Fail(fmt::format("\"{}\" is not a known time zone, such as Europe/Paris", name));
}

Result<Schedule> Schedule::Parse(std::string_view text, std::string_view zone) {
  std::vector<std::string_view> words = WordsIn(text);
  if (!words.empty() && (words.front().starts_with("TZ=") || words.front().starts_with("CRON_TZ="))) {
    zone = words.front().substr(words.front().find('=') + 1);
    words.erase(words.begin());
  }
  if (const Result<> known = zone.empty() ? Result<>() : CheckTimeZone(zone); !known) {
    return std::unexpected(known.error());
  }
  Schedule schedule;
  schedule.zone_ = zone;
  if (words.size() == 2 && words.front() == "@every") {
    const Result<Duration> every = ParseDuration(words.back());
    if (!every) return std::unexpected(every.error());
    if (*every == Duration::zero()) return Fail("the time after @every must be above 0");
    schedule.every_ = std::max(std::chrono::floor<std::chrono::seconds>(*every), std::chrono::seconds(1));
    return schedule;
  }
  for (const auto& [word, fields] : kCronWords) {
    if (words.size() == 1 && words.front() == word) words = WordsIn(fields);
  }
  if (const Result<> read = schedule.ReadFields(words); !read) return std::unexpected(read.error());
  if (!schedule.First(Instant())) return Fail("no month that it names has such a day");
  return schedule;
}

Result<> Schedule::ReadFields(const std::vector<std::string_view>& words) {
  if (words.size() != kCronFields.size()) {
    return Fail("needs five fields (minute, hour, day of the month, month, day of the week), or a word such as @daily");
  }
  const std::array<Values*, 5> values = {&minutes_, &hours_, &days_, &months_, &weekdays_};
  either_day_ = true;
  for (size_t i = 0; i < words.size(); ++i) {
    for (const std::string_view item : SplitAt(words[i], ',')) {
      const Result<CronRange> range = ReadCronRange(item, kCronFields.at(i));
      if (!range) return std::unexpected(range.error());
      for (int64_t value = range->first; value <= range->last; value += range->step) values.at(i)->set(value);
      if (range->unrestricted && (values.at(i) == &days_ || values.at(i) == &weekdays_)) either_day_ = false;
    }
    if (values.at(i)->none()) return Fail(fmt::format("the {} has no value", kCronFields.at(i).name));
  }
  // Sunday is 0 or 7.
  if (weekdays_[0]) weekdays_.set(7);
  return {};
}

std::vector<Instant> Schedule::TimesOn(Instant from, int64_t days) const {
  const absl::TimeZone zone = ZoneNamed(zone_);
  const absl::CivilDay day = absl::ToCivilDay(AbslTimeOf(from), zone) + days;
  const bool by_date = days_[day.day()];
  const bool by_weekday = weekdays_[static_cast<size_t>(absl::GetWeekday(day)) + 1];
  if (!months_[day.month()] || !(either_day_ ? by_date || by_weekday : by_date && by_weekday)) return {};
  std::vector<Instant> times;
  const auto add = [&](absl::Time time) { times.emplace_back(Duration(absl::ToUnixMillis(time))); };
  for (absl::CivilMinute minute(day); absl::CivilDay(minute) == day; ++minute) {
    if (!hours_[minute.hour()] || !minutes_[minute.minute()]) continue;
    const absl::TimeZone::TimeInfo info = zone.At(minute);
    add(info.kind == absl::TimeZone::TimeInfo::SKIPPED ? info.trans : info.pre);
    if (info.kind == absl::TimeZone::TimeInfo::REPEATED && hours_.count() == kHoursInADay) add(info.post);
  }
  std::ranges::sort(times);
  return times;
}

std::optional<Instant> Schedule::First(Instant after) const {
  if (every_) return after + *every_;
  for (int64_t days = 0; days <= kMostDaysApart; ++days) {
    for (const Instant time : TimesOn(after, days)) {
      if (time > after) return time;
    }
  }
  return std::nullopt;
}

std::optional<Instant> Schedule::Last(Instant after, Instant until) const {
  if (First(after).value_or(Instant::max()) > until) return std::nullopt;
  if (every_) return until - ((until - after) % *every_);
  for (int64_t days = 0; days <= kMostDaysApart; ++days) {
    const std::vector<Instant> times = TimesOn(until, -days);
    for (const Instant time : std::views::reverse(times)) {
      if (time <= until) return time;
    }
  }
  return std::nullopt;
}

std::string Schedule::Format(Instant time) const {
  const absl::TimeZone zone = ZoneNamed(zone_);
  if (zone.At(AbslTimeOf(time)).offset == 0) return FormatTime(time);
  return absl::FormatTime(absl::RFC3339_sec, AbslTimeOf(time), zone);
}

}  // namespace berth::jobs
