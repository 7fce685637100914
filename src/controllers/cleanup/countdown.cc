#include "controllers/cleanup/countdown.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace berth::cleanup {
namespace {

constexpr int kClockVersion = 1;

Instant WholeSecond(Instant time) { return std::chrono::ceil<std::chrono::seconds>(time); }

std::optional<Instant> TimeIn(const nlohmann::json& record, const char* key) {
  if (!record.contains(key) || !record[key].is_string()) return std::nullopt;
  const Result<Instant> time = ParseTime(record[key].get<std::string>());
  return time ? std::optional(*time) : std::nullopt;
}

}  // namespace

std::string EncodeClock(const Clock& clock, std::string_view uid) {
  nlohmann::json record = {{"version", kClockVersion}, {"uid", uid}, {"since", FormatTime(clock.since)}};
  if (clock.last_active) record["lastActive"] = FormatTime(*clock.last_active);
  if (clock.deadline) record["deadline"] = FormatTime(*clock.deadline);
  if (clock.dry_run) record["dryRun"] = true;
  if (clock.reported) record["reported"] = true;
  return record.dump();
}

std::optional<Clock> DecodeClock(std::string_view text, std::string_view uid) {
  constexpr size_t kLongestClock = 1024;
  if (text.size() > kLongestClock) return std::nullopt;
  nlohmann::json record = nlohmann::json::parse(text, nullptr, false);
  if (!record.is_object() || record["version"] != kClockVersion || record["uid"] != std::string(uid))
    return std::nullopt;
  const std::optional<Instant> since = TimeIn(record, "since");
  if (!since) return std::nullopt;
  return Clock{.since = *since,
               .last_active = TimeIn(record, "lastActive"),
               .deadline = TimeIn(record, "deadline"),
               .dry_run = record["dryRun"] == true,
               .reported = record["reported"] == true};
}

Move NextMove(std::optional<Clock> stored, const Reading& reading, const std::optional<Rule>& rule, Duration notice,
              Instant now) {
  if (!rule || reading.state != Reading::State::kIdle) return {};
  std::optional<Instant> last_active = reading.last_active;
  if (last_active) last_active = WholeSecond(*last_active);
  if (stored && stored->last_active != last_active) stored.reset();
  Clock clock = stored.value_or(
      Clock{.since = WholeSecond(std::min(reading.idle_since.value_or(now), now)), .last_active = last_active});

  const Instant due = WholeSecond(clock.since + rule->limit);
  // A longer limit, or the end of a dry run, calls for a new warning. A shorter limit does not undo a promise.
  if (clock.deadline && (*clock.deadline < due || clock.dry_run != rule->dry_run)) {
    clock = {.since = clock.since, .last_active = clock.last_active};
  }
  notice = std::min(notice, rule->limit);
  if (!clock.deadline) {
    if (now < due - notice) return {.clock = clock, .next = due - notice};
    clock.deadline = std::max(due, WholeSecond(now + notice));
    clock.dry_run = rule->dry_run;
    return {.kind = Move::Kind::kWarn, .clock = clock, .next = clock.deadline};
  }
  if (now < *clock.deadline) return {.clock = clock, .next = clock.deadline};
  if (!rule->dry_run) return {.kind = Move::Kind::kEnd};
  const bool reported = std::exchange(clock.reported, true);
  return {.kind = reported ? Move::Kind::kWait : Move::Kind::kReportDryRun, .clock = clock};
}

}  // namespace berth::cleanup
