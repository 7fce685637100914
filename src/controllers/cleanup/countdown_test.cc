#include "controllers/cleanup/countdown.h"

#include <gmock/gmock.h>

#include <random>

#include "controllers/cleanup/ray_objects.h"

namespace berth::cleanup {
namespace {

using namespace std::chrono_literals;
using State = Reading::State;
using ::testing::HasSubstr;

constexpr Instant kStart{1'800'000'000s};

// One reading a minute: i is idle, a active, ? unknown, w idle with work since the last. In the result, . waits,
// W warns, E ends and D reports a dry run. The clock goes through its stored form each time, as over a restart.
std::string Play(std::string_view readings, const std::function<Rule(size_t)>& rule_at, Duration notice = 2min) {
  std::string stored;
  std::string moves;
  Reading reading;
  for (size_t i = 0; i < readings.size() && !moves.ends_with('E'); ++i) {
    const Instant now = kStart + std::chrono::minutes(i);
    reading.state = readings[i] == 'a' ? State::kActive : readings[i] == '?' ? State::kUnknown : State::kIdle;
    if (readings[i] == 'w') reading.last_active = now - 5h + 123ms;
    const Move move = NextMove(DecodeClock(stored, "u"), reading, rule_at(i), notice, now);
    stored = move.clock ? EncodeClock(*move.clock, "u") : "";
    moves += ".WED"[std::to_underlying(move.kind)];
  }
  return moves;
}

Rule FourMinutes(size_t /*minute*/) { return {.limit = 4min}; }

TEST(Countdown, WarnsAndThenEnds) { EXPECT_EQ(Play("aiiiiii", FourMinutes), "...W.E"); }

TEST(Countdown, AnythingButIdlenessRestartsIt) {
  for (const std::string_view readings : {"iiiiaiiiii", "iiii?iiiii"})
    EXPECT_EQ(Play(readings, FourMinutes), "..W....W.E");
  EXPECT_EQ(Play("iiiiwiiii", FourMinutes), "..W...W.E");
}

TEST(Countdown, ALongerLimitIsAnnouncedAgainAndAShorterOneKeepsThePromise) {
  EXPECT_EQ(Play("iiiiiiii", [](size_t i) { return Rule{.limit = i < 3 ? 4min : 7min}; }), "..W..W.E");
  EXPECT_EQ(Play("iiiii", [](size_t i) { return Rule{.limit = i < 3 ? 4min : 1min}; }), "..W.E");
}

TEST(Countdown, ADryRunReportsOnceAndIsNoWarning) {
  EXPECT_EQ(Play("iiiiiiiiii", [](size_t i) { return Rule{.limit = 4min, .dry_run = i < 7}; }), "..W.D..W.E");
}

TEST(Countdown, AJobThatEndedLongAgoStillGetsNotice) {
  const Move move = NextMove({}, {.state = State::kIdle, .idle_since = kStart - 48h}, Rule{.limit = 1h}, 15min, kStart);
  EXPECT_EQ(move.kind, Move::Kind::kWarn);
  EXPECT_EQ(move.next, kStart + 15min);
}

TEST(Countdown, NoRunOfReadingsEndsAnythingEarly) {
  std::mt19937 random(1);
  int ended = 0;
  for (int round = 0; round < 500; ++round) {
    std::string readings;
    for (int i = 0; i < 30; ++i) readings += "iiiiiia?w"[random() % 9];
    const std::string moves = Play(readings, FourMinutes);
    if (!moves.ends_with('E')) continue;
    ++ended;
    EXPECT_THAT(readings.substr(moves.size() - 5, 5), ::testing::AnyOf("iiiii", "wiiii")) << readings;
    EXPECT_TRUE(moves.ends_with("W.E")) << readings;
  }
  EXPECT_GT(ended, 100);
}

TEST(Countdown, ReadsVersionOneOfItsOwnClockOnly) {
  const std::string text =
      R"({"version":1,"uid":"u","since":"2027-01-15T08:00:00Z","deadline":"2027-01-15T09:00:00Z"})";
  EXPECT_EQ(DecodeClock(text, "u"), (Clock{.since = kStart, .deadline = kStart + 1h}));
  EXPECT_FALSE(DecodeClock(text, "a copy"));
  for (const char* bad : {"", "[]", "{", R"({"version":1,"uid":"u","since":3})"}) EXPECT_FALSE(DecodeClock(bad, "u"));
}

TEST(Rules, TheNearestLimitWinsAndAnyScopeCanOptOut) {
  const std::string key(WordsOf(Cause::kIdle).limit_key);
  const Scope queue{"Queue q", {{key, "1h"}}};
  const auto with = [&](const std::string& name, const std::string& value) {
    return RuleFor(Cause::kIdle, {{"RayCluster c", {{name, value}}}, queue});
  };
  EXPECT_EQ(with("other", "").value().value().limit, 1h);
  EXPECT_EQ(with(key, "2h").value().value().limit, 2h);
  EXPECT_FALSE(with(key, "off").value());
  EXPECT_FALSE(with("berth.dev/cleanup", "off").value());
  EXPECT_TRUE(with("berth.dev/cleanup", "dryRun").value().value().dry_run);
  EXPECT_THAT(with("berth.dev/cleanup", "no").error().message, HasSubstr("RayCluster c: annotation berth.dev/cleanup"));
  for (const char* bad : {"0", "soon", "-1h", "999999h"}) EXPECT_THAT(with(key, bad).error().message, HasSubstr(key));
  EXPECT_FALSE(RuleFor(Cause::kFinished, {queue}).value());
}

TEST(Dashboard, IsLookedForAtPlainAddressesOnly) {
  api::JsonParser parser;
  const auto at = [&](const std::string& ip) {
    const std::string text = R"({"metadata":{"name":"c"},"status":{"head":{"podIP":")" + ip + R"("}}})";
    return ReadRayCluster(parser.Parse(text).value()).dashboard;
  };
  EXPECT_EQ(at("192.0.2.7"), "http://192.0.2.7:8265");
  EXPECT_EQ(at("2001:db8::7"), "http://[2001:db8::7]:8265");
  for (const char* bad : {"", "example.com", "192.0.2.7/x?", "169.254.0.1", "fe80::1"}) EXPECT_EQ(at(bad), "") << bad;
}

}  // namespace
}  // namespace berth::cleanup
