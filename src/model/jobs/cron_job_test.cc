#include "model/jobs/cron_job.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <tuple>

#include "k8s/api/yaml.h"

namespace berth::jobs {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Instant TimeAt(std::string_view minute) { return ParseTime(fmt::format("{}:00Z", minute)).value(); }

// The next three times, in UTC.
std::string TimesAfter(std::string_view text, std::string_view after, std::string_view zone = "") {
  const Result<Schedule> schedule = Schedule::Parse(text, zone);
  if (!schedule) return schedule.error().message;
  std::string times;
  Instant time = TimeAt(after);
  for (int i = 0; i < 3; ++i) {
    const Instant next = schedule->First(time).value();
    EXPECT_EQ(schedule->Last(time, next - Duration(1)), std::nullopt) << text;
    EXPECT_EQ(schedule->Last(TimeAt(after), next + Duration(1)), next) << text;
    time = next;
    times += (i > 0 ? " " : "") + FormatTime(time).substr(0, 16);
  }
  return times;
}

TEST(Schedule, ComesWhenCronWould) {
  // That is a Thursday.
  for (const auto& [text, times] : {
           std::pair("*/20 * * * *", "2026-01-01T00:20 2026-01-01T00:40 2026-01-01T01:00"),
           std::pair("5/30 9-17/8 ? * MON-fri", "2026-01-01T09:05 2026-01-01T09:35 2026-01-01T17:05"),
           std::pair("0 0 3,4 * mon", "2026-01-03T00:00 2026-01-04T00:00 2026-01-05T00:00"),
           std::pair("0 0 * * 7", "2026-01-04T00:00 2026-01-11T00:00 2026-01-18T00:00"),
           std::pair("0 0 * * 1/2", "2026-01-02T00:00 2026-01-05T00:00 2026-01-07T00:00"),
           std::pair("0 0 29 feb *", "2028-02-29T00:00 2032-02-29T00:00 2036-02-29T00:00"),
           std::pair("@weekly", "2026-01-04T00:00 2026-01-11T00:00 2026-01-18T00:00"),
           std::pair("@every 90m", "2026-01-01T01:30 2026-01-01T03:00 2026-01-01T04:30"),
           std::pair("CRON_TZ=Asia/Kolkata @daily", "2026-01-01T18:30 2026-01-02T18:30 2026-01-03T18:30"),
       }) {
    EXPECT_EQ(TimesAfter(text, "2026-01-01T00:00"), times) << text;
  }
}

TEST(Schedule, NeitherLosesNorDoublesADailyRunWhenTheClocksChange) {
  EXPECT_EQ(TimesAfter("30 2 * * *", "2026-03-28T00:00", "Europe/Paris"),
            "2026-03-28T01:30 2026-03-29T01:00 2026-03-30T00:30");
  EXPECT_EQ(TimesAfter("30 2 * * *", "2026-10-24T00:00", "Europe/Paris"),
            "2026-10-24T00:30 2026-10-25T00:30 2026-10-26T01:30");
  EXPECT_EQ(TimesAfter("30 * * * *", "2026-10-25T00:00", "Europe/Paris"),
            "2026-10-25T00:30 2026-10-25T01:30 2026-10-25T02:30");
}

TEST(Schedule, NamesWhatIsWrong) {
  for (const auto& [text, cause] : {
           std::pair("", "needs five fields"),
           std::pair("0 0 0 * * *", "needs five fields"),
           std::pair("60 * * * *", "the minute \"60\" is not from 0 to 59"),
           std::pair("*/0 * * * *", "must be above 0"),
           std::pair("@every 0s", "must be above 0"),
           std::pair(", * * * *", "the minute has no value"),
           std::pair("* 9-5 * * *", "ends before it begins"),
           std::pair("0 0 30 2 *", "has such a day"),
           std::pair("TZ=Mars/Olympus @daily", "not a known time zone"),
           std::pair("TZ=Europe/../UTC @daily", "not a known time zone"),
       }) {
    EXPECT_THAT(TimesAfter(text, "2026-01-01T00:00"), HasSubstr(cause)) << text;
  }
}

// Hourly, and made at midnight.
CronJob CronWith(std::string_view spec, std::string_view status = "") {
  const std::string text = fmt::format(
      "metadata: {{name: c, uid: u, creationTimestamp: '2026-01-01T00:00:00Z'}}\nstatus: {{{}}}\n"
      "spec: {{schedule: '@hourly', jobTemplate: {{spec: {{tasks: [{{replicas: 1, template: {{spec: {{containers: "
      "[{{name: c, image: i}}]}}}}}}]}}}}, {}}}",
      status, spec);
  api::JsonParser parser;
  return ReadCronJob(parser.Parse(api::ParseDocuments(text, "cron").value().documents.at(0).json).value());
}

std::string NameOfRun(int hour) {
  return fmt::format("c-{}", (TimeAt("2026-01-01T00:00").time_since_epoch() / std::chrono::minutes(1)) + (60 * hour));
}

// One for each hour from 1:00 on.
OwnedJobs RunsIn(std::initializer_list<Phase> phases) {
  OwnedJobs jobs;
  for (const Phase phase : phases) {
    const int hour = static_cast<int>(jobs.size()) + 1;
    const Instant time = TimeAt("2026-01-01T00:00") + std::chrono::hours(hour);
    jobs[NameOfRun(hour)] = {.ref = {.ns = "default", .name = NameOfRun(hour)},
                             .created = time,
                             .status = {.phase = phase, .changed = time}};
  }
  return jobs;
}

TEST(CronJob, MakesUpForTheLatestRunAlone) {
  const CronChores chores = ChoresOf(CronWith(""), {}, TimeAt("2026-01-01T05:10"));
  EXPECT_EQ(chores.create.value().name, NameOfRun(5));
  EXPECT_EQ(chores.status_patch, R"({"lastScheduleTime":"2026-01-01T05:00:00Z"})");
  EXPECT_EQ(chores.wake, TimeAt("2026-01-01T06:00"));
  EXPECT_FALSE(ChoresOf(CronWith(""), {}, TimeAt("2026-01-01T00:59")).create);
  EXPECT_FALSE(ChoresOf(CronWith("suspend: true"), {}, TimeAt("2026-01-01T05:10")).create);
  EXPECT_TRUE(ChoresOf(CronWith("startingDeadlineSeconds: 600"), {}, TimeAt("2026-01-01T05:10")).create);
  EXPECT_THAT(ChoresOf(CronWith("startingDeadlineSeconds: 599"), {}, TimeAt("2026-01-01T05:10")).omission,
              HasSubstr("2026-01-01T05:00:00Z is past"));
}

TEST(CronJob, DoesNotReplaceTheRunThatACrashLeftUnrecorded) {
  const CronChores chores =
      ChoresOf(CronWith("concurrencyPolicy: Replace"), RunsIn({Phase::kRunning}), TimeAt("2026-01-01T01:10"));
  EXPECT_FALSE(chores.create);
  EXPECT_THAT(chores.status_patch, HasSubstr(R"("lastScheduleTime":"2026-01-01T01:00:00Z")"));
}

TEST(CronJob, FollowsItsConcurrencyPolicy) {
  for (const auto& [policy, creates, replaces] :
       {std::tuple("Allow", true, 0), std::tuple("Forbid", false, 0), std::tuple("Replace", true, 1)}) {
    const CronChores chores = ChoresOf(CronWith(fmt::format("concurrencyPolicy: {}", policy)),
                                       RunsIn({Phase::kCompleted, Phase::kPending}), TimeAt("2026-01-01T03:00"));
    EXPECT_EQ(chores.create.has_value(), creates) << policy;
    EXPECT_EQ(std::ssize(chores.replace), replaces) << policy;
  }
}

TEST(CronJob, ForgetsTheOldestAndLetsAJobExpireOnlyOnceItIsRecorded) {
  const OwnedJobs jobs =
      RunsIn({Phase::kCompleted, Phase::kTerminated, Phase::kAborted, Phase::kCompleted, Phase::kFailed});
  const CronChores chores = ChoresOf(CronWith("successfulJobsHistoryLimit: 1"), jobs, TimeAt("2026-01-01T05:10"));
  const auto named = [](int hour) { return ::testing::Field(&api::Ref::name, NameOfRun(hour)); };
  EXPECT_THAT(chores.forget, ElementsAre(named(1), named(2)));
  EXPECT_FALSE(HasRecorded(CronWith(""), jobs.at(NameOfRun(5))));
  const CronJob scheduled = CronWith("", "lastScheduleTime: '2026-01-01T05:00:00Z'");
  EXPECT_TRUE(HasRecorded(scheduled, jobs.at(NameOfRun(5))));
  EXPECT_FALSE(HasRecorded(scheduled, jobs.at(NameOfRun(4))));
}

}  // namespace
}  // namespace berth::jobs
