#include <chrono>
#include <string>

#include "base/precise_time.h"
#include "base/quantity.h"
#include "model/cel/libraries.h"
#include "model/cel/text.h"

namespace berth::cel {
namespace {

namespace chrono = std::chrono;

constexpr int64_t kSecond = 1'000'000'000;
// The years 1 to 9999.
constexpr Int128 kFirstNanos = Int128{-62'135'596'800} * kSecond;
constexpr Int128 kEndNanos = Int128{253'402'300'800} * kSecond;

Int128 NanosOf(const PreciseTime& time) {
  return (Int128{time.seconds.time_since_epoch().count()} * kSecond) + time.fraction.count();
}

Int128 NanosOf(const Value& time_or_duration) {
  if (time_or_duration.is(Kind::kDuration)) return time_or_duration.integer();
  return NanosOf(time_or_duration.object<PreciseTime>());
}

Value TimestampAt(Int128 nanos) {
  if (nanos < kFirstNanos || nanos >= kEndNanos) return Value::Failure("the timestamp is out of range");
  const auto fraction = static_cast<int64_t>((nanos - kFirstNanos) % kSecond);
  const chrono::seconds seconds(static_cast<int64_t>((nanos - fraction) / kSecond));
  return Value::Object<PreciseTime>(Kind::kTimestamp, PreciseTime{.seconds = chrono::sys_seconds(seconds),
                                                                  .fraction = chrono::nanoseconds(fraction)});
}

Value ToTimestamp(const Call& call) {
  if (call[0].is(Kind::kTimestamp)) return call[0];
  if (call[0].is(Kind::kInt)) return TimestampAt(Int128{call[0].integer()} * kSecond);
  const Result<PreciseTime> time = ParsePreciseTime(call[0].text());
  return time ? TimestampAt(NanosOf(*time)) : Value::Failure(Describe(call[0]) + " is not an RFC 3339 timestamp");
}

Value ToDuration(const Call& call) {
  if (!call[0].is(Kind::kString)) return Value::Duration(call[0].integer());
  const Result<chrono::nanoseconds> duration = ParsePreciseDuration(call[0].text());
  if (!duration) return Value::Failure(Describe(call[0]) + " is not a duration, such as 90s or 1h30m");
  return Value::Duration(duration->count());
}

Value Later(const Call& call) { return TimestampAt(NanosOf(call[0]) + NanosOf(call[1])); }

Value Earlier(const Call& call) { return TimestampAt(NanosOf(call[0]) - NanosOf(call[1])); }

Value Elapsed(const Call& call) {
  const Int128 nanos = NanosOf(call[0]) - NanosOf(call[1]);
  if (nanos < INT64_MIN || nanos > INT64_MAX) return Value::Failure("the duration is out of range");
  return Value::Duration(static_cast<int64_t>(nanos));
}

// Zones with names would make a decision depend on the files of the machine that makes it.
std::optional<chrono::minutes> ZoneOffset(std::string_view zone) {
  if (zone.empty() || zone == "UTC") return chrono::minutes(0);
  const bool west = zone.starts_with('-');
  if (west || zone.starts_with('+')) zone.remove_prefix(1);
  const std::optional<uint64_t> hours = ParseUnsigned(TakeUntil(zone, ':'));
  const std::optional<uint64_t> minutes = ParseUnsigned(zone);
  if (!hours || !minutes || *hours > 23 || *minutes > 59) return std::nullopt;
  return chrono::minutes(static_cast<int64_t>((*hours * 60) + *minutes) * (west ? -1 : 1));
}

// A timestamp on the calendar of one zone.
struct LocalTime {
  chrono::sys_days day;
  chrono::year_month_day date;
  chrono::nanoseconds clock;
};

int64_t FullYear(const LocalTime& time) { return static_cast<int>(time.date.year()); }
int64_t Month(const LocalTime& time) { return static_cast<unsigned>(time.date.month()) - 1; }
int64_t Date(const LocalTime& time) { return static_cast<unsigned>(time.date.day()); }
int64_t DayOfMonth(const LocalTime& time) { return Date(time) - 1; }
int64_t DayOfWeek(const LocalTime& time) { return chrono::weekday(time.day).c_encoding(); }
int64_t DayOfYear(const LocalTime& time) { return (time.day - chrono::sys_days(time.date.year() / 1 / 1)).count(); }
int64_t Hours(const LocalTime& time) { return time.clock / chrono::hours(1); }
int64_t Minutes(const LocalTime& time) { return time.clock / chrono::minutes(1) % 60; }
int64_t Seconds(const LocalTime& time) { return time.clock / chrono::seconds(1) % 60; }
int64_t Milliseconds(const LocalTime& time) { return time.clock / chrono::milliseconds(1) % 1000; }

template <int64_t (*kField)(const LocalTime&)>
Value CalendarField(const Call& call) {
  const std::optional<chrono::minutes> offset = ZoneOffset(call.size() > 1 ? call[1].text() : "");
  if (!offset) return Value::Failure("the time zone " + Describe(call[1]) + " is not UTC or an offset, such as +02:00");
  const auto& time = call[0].object<PreciseTime>();
  const chrono::sys_seconds local = time.seconds + *offset;
  const chrono::sys_days day = chrono::floor<chrono::days>(local);
  return Value::Int(kField({.day = day, .date = day, .clock = (local - day) + time.fraction}));
}

void AddCalendarField(Registry& registry, const std::string& name, Function run) {
  registry.Add(name + "(timestamp) int", run);
  registry.Add(name + "(timestamp, string) int", run);
}

template <int64_t kUnitNanos>
Value WholeUnits(const Call& call) {
  return Value::Int(call[0].integer() / kUnitNanos);
}

}  // namespace

void AddTime(Registry& registry) {
  constexpr Traits kConversion = {.conversion = true};
  registry.AddEach("timestamp($) timestamp", std::array{Kind::kString, Kind::kInt, Kind::kTimestamp}, ToTimestamp,
                   kConversion);
  registry.AddEach("duration($) duration", std::array{Kind::kString, Kind::kInt, Kind::kDuration}, ToDuration,
                   kConversion);
  registry.Add("+(timestamp, duration) timestamp", Later);
  registry.Add("+(duration, timestamp) timestamp", Later);
  registry.Add("-(timestamp, duration) timestamp", Earlier);
  registry.Add("-(timestamp, timestamp) duration", Elapsed);

  AddCalendarField(registry, ".getFullYear", CalendarField<FullYear>);
  AddCalendarField(registry, ".getMonth", CalendarField<Month>);
  AddCalendarField(registry, ".getDate", CalendarField<Date>);
  AddCalendarField(registry, ".getDayOfMonth", CalendarField<DayOfMonth>);
  AddCalendarField(registry, ".getDayOfWeek", CalendarField<DayOfWeek>);
  AddCalendarField(registry, ".getDayOfYear", CalendarField<DayOfYear>);
  AddCalendarField(registry, ".getHours", CalendarField<Hours>);
  AddCalendarField(registry, ".getMinutes", CalendarField<Minutes>);
  AddCalendarField(registry, ".getSeconds", CalendarField<Seconds>);
  AddCalendarField(registry, ".getMilliseconds", CalendarField<Milliseconds>);
  registry.Add(".getHours(duration) int", WholeUnits<3600 * kSecond>);
  registry.Add(".getMinutes(duration) int", WholeUnits<60 * kSecond>);
  registry.Add(".getSeconds(duration) int", WholeUnits<kSecond>);
  registry.Add(".getMilliseconds(duration) int", WholeUnits<kSecond / 1000>);
}

}  // namespace berth::cel
