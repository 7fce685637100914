#include "base/time.h"

#include <gtest/gtest.h>

#include <map>

#include "base/log.h"

namespace berth {
namespace {

TEST(Time, ParsesOffsetsAndFractions) {
  EXPECT_EQ(ParseTime("1970-01-01T00:00:01.5Z").value(), Instant(Duration(1500)));
  EXPECT_EQ(FormatTime(ParseTime("2024-03-01T01:00:00.9+02:30").value()), "2024-02-29T22:30:00Z");
  EXPECT_EQ(FormatMicroTime(ParseTime("1969-12-31T23:59:59.0129999999-00:00").value()), "1969-12-31T23:59:59.012000Z");
  for (const char* text : {"", "2025-01-01", "2025-02-29T00:00:00Z", "2025-01-01T24:00:00Z", "2025-01-01T00:00:00",
                           "2025-01-01T00:00:00.Z", "2025-01-01T00:00:00+0100", "2025-1-1T00:00:00.000Z",
                           "2025-01-01T00:00:60Z", "infinite-future"}) {
    EXPECT_FALSE(ParseTime(text)) << text;
  }
}

TEST(Time, ParsesAndSpellsDurations) {
  const std::map<std::string, std::string> cases = {{"0", "0s"},       {"90s", "1m30s"},       {"1.5h", "1h30m0s"},
                                                    {".25s", "250ms"}, {"+1s500ms", "1.5s"},   {"2000\u00b5s", "2ms"},
                                                    {"1h", "1h0m0s"},  {"1h500ms", "1h0m0.5s"}};
  for (const auto& [text, spelling] : cases) EXPECT_EQ(FormatDuration(ParseDuration(text).value()), spelling);
  EXPECT_EQ(FormatDuration(Duration(-61'000)), "-1m1s");
  for (const char* text : {"", "5", "s", ".s", "1d", "-1s", "1.2.3s", "1h 2m", "9999999h", "inf"}) {
    EXPECT_FALSE(ParseDuration(text)) << text;
  }
}

TEST(Log, WritesOneTimestampedLine) {
  testing::internal::CaptureStderr();
  LogWarning("two\nlines\x1b");
  const std::string line = testing::internal::GetCapturedStderr();
  EXPECT_TRUE(ParseTime(line.substr(0, line.find(' '))));
  EXPECT_EQ(line.substr(line.find(' ')), " warning two\\nlines\\x1b\n");
}

}  // namespace
}  // namespace berth
