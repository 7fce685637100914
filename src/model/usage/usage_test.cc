#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

#include "model/usage/advance.h"
#include "model/usage/report.h"
#include "model/usage/retention.h"

namespace berth::usage {
namespace {

using namespace std::chrono_literals;
using std::chrono::days;
using ::testing::HasSubstr;

constexpr Instant kStart = Date(std::chrono::January / 30 / 2030) + 22h;

Result<Record> Read(const std::string& text) {
  api::JsonParser parser;
  return Decode(parser.Parse(text).value());
}

Stay StayOf(const std::string& job, Instant start, std::optional<Instant> end, int64_t gpus = 1) {
  return {.job_id = job,
          .job_name = job,
          .queue = "q",
          .user = "u",
          .submitted = start,
          .gpus = {{"h100", gpus * 1000}},
          .start = start,
          .end = end};
}

// One namespace's stored records, and a leader's memory.
struct Books {
  [[nodiscard]] Record Last() const { return records.empty() ? Record{.ns = "ns"} : records.at("ns").rbegin()->second; }

  Step Prepare(Instant now) {
    Advance advance(Last(), stays,
                    {.now = now, .prospect = [this](const Job&) { return prospect; }, .fair_shares = {{"q", 8000}}});
    while (advance.Continue(3)) {
    }
    return advance.Finish();
  }
  void Store(const Record& record) {
    const std::string text = Encode(record);
    largest = std::max(largest, text.size());
    const Record stored = Read(text).value();
    EXPECT_TRUE(stored == record);
    records["ns"][stored.number] = stored;
  }
  void Forget(const Step& step) {
    for (const std::string& id : step.counted) stays.erase(id);
  }
  void CountTo(Instant now) {
    while (Last().until < now) {
      const Step step = Prepare(now);
      Store(step.record);
      Forget(step);
    }
  }
  void Trim(Instant now, Bounds bounds = {}) {
    while (const std::optional<Trimming> trimming = NextTrimming(records, now, bounds)) {
      auto& series = records[trimming->record.ns];
      series[trimming->record.number] = trimming->record;
      if (trimming->remove) series.erase(trimming->record.number);
    }
  }
  [[nodiscard]] GpuMicroseconds Total() const {
    GpuMicroseconds total = 0;
    for (const DayOfNamespace& each : DaysIn(records)) {
      for (const auto& [payer, time] : each.day->usage) total += time;
    }
    return total;
  }
  [[nodiscard]] Duration GpuTime() const { return Duration(Total() / 1000); }

  Records records;
  Stays stays;
  Prospect prospect = Prospect::kGone;
  size_t largest = 0;
};

class Crashes : public ::testing::TestWithParam<int> {
 protected:
  int Below(int bound) { return static_cast<int>(random_() % bound); }

  void MakePods() {
    const int span = GetParam() % 2 == 0 ? 600 : 400'000;
    for (int i = 1 + Below(GetParam() % 10 == 0 ? 700 : 30); i > 0; --i) {
      const Instant start = kStart + Duration(Below(span * 1000));
      Stay stay = StayOf(fmt::format("job-{}", i), start, start + 1s + Duration(Below(span * 300)), 1 + Below(8));
      stay.user = fmt::format("user-{}", Below(4));
      stay.gpus = {{Below(2) == 0 ? "a100" : "h100", stay.gpus.begin()->second}};
      end_ = std::max(end_, *stay.end);
      pods_.emplace(IdOf(stay.job_id), stay);
    }
  }

  // A new leader finds every pod, and one that goes on learns only what has changed.
  void Watch(Instant before, Instant now, bool restarted) {
    if (restarted) books_.stays.clear();
    for (const auto& [id, pod] : pods_) {
      if (pod.start > now || (!restarted && *pod.end <= before)) continue;
      Stay& stay = books_.stays.try_emplace(id, pod).first->second;
      stay.end = *pod.end <= now ? pod.end : std::nullopt;
      stay.found_ended = restarted && stay.end.has_value();
    }
  }

  std::mt19937 random_{static_cast<unsigned>(GetParam())};
  Stays pods_;
  Instant end_ = kStart;
  Books books_;
};

TEST_P(Crashes, UsageAddsUpToWhatEachUserHeldOnEachDayAndEachJobIsRecordedOnce) {
  MakePods();
  const auto stride = static_cast<int>((end_ - kStart).count() / 8);
  for (Instant now = kStart - 1ms; now < end_;) {
    const Instant before = std::exchange(now, now + Duration(1 + Below(stride)));
    Watch(before, now, Below(3) == 0);
    const Step step = books_.Prepare(now);
    // The write fails, or its reply is lost, or all is well.
    const int fate = Below(4);
    if (fate > 0) books_.Store(step.record);
    if (fate > 1) books_.Forget(step);
    if (Below(2) == 0) books_.Trim(now);
  }
  books_.CountTo(end_ + days(1));

  std::map<std::pair<Date, Payer>, GpuMicroseconds> held;
  std::multiset<std::pair<std::string, Duration>> ran;
  for (const auto& [id, pod] : pods_) {
    ran.emplace(pod.job_id, *pod.end - pod.start);
    const auto& [model, gpus] = *pod.gpus.begin();
    for (Date day = DateOf(pod.start); day < *pod.end; day += days(1)) {
      const Duration part = std::min<Instant>(*pod.end, day + days(1)) - std::max<Instant>(pod.start, day);
      held[{day, {.queue = "q", .user = pod.user, .model = model}}] += gpus * part.count();
    }
  }
  decltype(held) counted;
  for (const DayOfNamespace& each : DaysIn(books_.records)) {
    for (const auto& [payer, time] : each.day->usage) counted[{each.date, payer}] = time;
  }
  decltype(ran) recorded;
  for (const FinishedJob& each : JobsIn(books_.records)) recorded.emplace(each.job->id, each.job->ran);
  EXPECT_TRUE(counted == held);
  EXPECT_TRUE(recorded == ran) << recorded.size() << " jobs of " << ran.size();
  EXPECT_TRUE(books_.Last().unfinished.empty());
}

INSTANTIATE_TEST_SUITE_P(Seeds, Crashes, ::testing::Range(0, 60));

TEST(Usage, APodThatEndedDuringAnOutageKeepsItsGpusAndItsUser) {
  Books books;
  books.stays["p"] = StayOf("job", kStart, std::nullopt, 8);
  books.CountTo(kStart + 1min);
  books.stays["p"] = {
      .job_id = "other", .user = "scapegoat", .start = kStart, .end = kStart + 9min, .found_ended = true};
  books.CountTo(kStart + 30min);
  EXPECT_EQ(books.GpuTime(), 8 * 9min);
  EXPECT_EQ(JobsIn(books.records).at(0).job->user, "u");
}

TEST(Usage, APodThatWasDeletedDuringAnOutageCountsForHalfOfIt) {
  Books books;
  books.stays["p"] = StayOf("job", kStart, std::nullopt);
  books.CountTo(kStart + 1min);
  books.stays.clear();
  books.CountTo(kStart + 11min);
  EXPECT_EQ(books.GpuTime(), 6min);
  EXPECT_EQ(JobsIn(books.records).at(0).job->outcome, Outcome::kStopped);
}

TEST(Usage, ASharedClaimIsCountedOnceForAsLongAsAnyPodHasIt) {
  Books books;
  books.stays[StayId("a", "claim")] = StayOf("job", kStart, kStart + 2min, 4);
  books.stays[StayId("b", "claim")] = StayOf("job", kStart + 1min, kStart + 5min, 4);
  for (const Duration time : {90s, 150s, 600s}) books.CountTo(kStart + time);
  EXPECT_EQ(books.GpuTime(), 4 * 5min);
  EXPECT_EQ(JobsIn(books.records).at(0).job->gpus, 4000);
}

TEST(Usage, AJobThatIsEvictedAndRunsAgainIsOneJob) {
  Books books;
  const auto run = [&](const std::string& pod, Duration from, Duration to, Outcome outcome) {
    Stay& stay = books.stays[pod] = StayOf("job", kStart + from, kStart + to, 8);
    stay.group = "group";
    stay.outcome = outcome;
  };
  books.prospect = Prospect::kIdle;
  for (const char* pod : {"a", "b"}) run(pod, 0min, 10min, Outcome::kStopped);
  books.CountTo(kStart + 20min);
  EXPECT_TRUE(JobsIn(books.records).empty());
  for (const char* pod : {"c", "d"}) run(pod, 30min, 35min, Outcome::kCompleted);
  books.CountTo(kStart + 40min);
  ASSERT_EQ(JobsIn(books.records).size(), 1);
  const Job& job = *JobsIn(books.records).front().job;
  EXPECT_EQ(job.gpus, 16'000);
  EXPECT_EQ(job.ran, 15min);
  EXPECT_EQ(job.outcome, Outcome::kCompleted);
}

TEST(Usage, InventedNamesFillNoObjectAndLoseNoTime) {
  Books books;
  const auto name = [](int i, size_t bytes) { return Bounded(fmt::format("{}{:x<200}", i, ""), bytes); };
  for (int i = 0; i < 4000; ++i) {
    Stay stay = StayOf(IdOf(name(i, 9)), kStart, kStart + (i < 600 ? 3h : 4h));
    stay.job_name = name(i, 63);
    stay.group = stay.queue = stay.user = name(i, 100);
    stay.gpus = {{name(0, 40), 1000}};
    books.stays[StayId(stay.job_id, stay.job_id)] = stay;
  }
  for (const Duration time : {1h, 3h, 5h}) books.CountTo(kStart + time);
  EXPECT_EQ(books.GpuTime(), (600 * 3h) + (3400 * 4h));
  for (const DayOfNamespace& each : DaysIn(books.records)) EXPECT_EQ(each.day->usage.size(), kMostRowsADay + 1);
  EXPECT_LT(books.largest, 1'300'000);
  EXPECT_EQ(Bounded("a<<<\n", 14), "a<<");
  EXPECT_EQ(Bounded("aéé", 8), "aé");
}

TEST(Retention, TheLargestNamespaceGivesWayAndQueuesKeepTheirTotals) {
  Books books;
  for (int day = 0; day < 6; ++day) {
    const Instant start = kStart + days(day);
    for (int i = 0; i < 260; ++i) {
      const std::string job = fmt::format("{}-{}", day, i);
      (books.stays[job] = StayOf(job, start, start + 1min + Duration(i))).user = job;
    }
    books.CountTo(start + 1h);
  }
  for (const int number : {1, 2}) {
    books.records["small"][number] = {.ns = "small", .number = number, .until = kStart, .finished = {{.id = "j"}}};
  }
  const GpuMicroseconds total = books.Total();
  books.Trim(kStart + days(7), {.jobs = 600, .rows = 600});
  EXPECT_EQ(books.Total(), total);
  EXPECT_EQ(books.records["small"][1].finished.size(), 1);
  EXPECT_LE(JobsIn(books.records).size(), 600);
  EXPECT_EQ(JobsIn(books.records).back().job->id, "5-259");
  EXPECT_EQ(DaysIn(books.records).front().day->usage.begin()->first,
            (Payer{.queue = "q", .user = std::string(kOthers), .model = "h100"}));
  books.Trim(kStart + kRetention + days(7));
  EXPECT_EQ(books.Total(), 0);
}

TEST(Report, UsersSplitTheirQueuesShareOfThePeriod) {
  Books books;
  books.stays["a"] = StayOf("a", kStart, kStart + 26h, 2);
  (books.stays["b"] = StayOf("b", kStart, kStart + 3h)).user = "v";
  books.CountTo(kStart + days(5));
  const Date day = DateOf(kStart) + days(1);
  const std::vector<Row> rows =
      Summarize(books.records, {.since = day, .until = day, .by_user = true}, kStart + days(5));
  ASSERT_EQ(rows.size(), 2);
  EXPECT_DOUBLE_EQ(rows[0].gpu_hours, 48);
  EXPECT_DOUBLE_EQ(rows[1].gpu_hours, 1);
  EXPECT_DOUBLE_EQ(rows[1].fair_gpu_hours.value_or(0), 8 * 24 / 2.0);
}

TEST(Record, TheFirstFormatIsReadAndALaterOneIsRefused) {
  const auto stored = [](int version, int time) {
    return Read(fmt::format(R"({{"metadata":{{"name":"ns.1"}},"spec":{{"version":{},"namespace":"ns","number":1,
        "until":"2030-01-31T10:00:00.000000Z","days":[{{"date":"2030-01-31","usage":[
        {{"queue":"q","user":"u","model":"m","gpuMicroseconds":{}}}]}}]}}}})",
                            version, time));
  };
  EXPECT_EQ(stored(1, 7).value().days.begin()->second.usage.begin()->second, 7);
  EXPECT_EQ(stored(2, 7).error().message, "UsageRecord ns.1: spec.version: this berth reads format 1, not 2");
  EXPECT_THAT(stored(1, -7).error().message, HasSubstr("spec.days[0].usage[0].gpuMicroseconds: must be"));
}

}  // namespace
}  // namespace berth::usage
