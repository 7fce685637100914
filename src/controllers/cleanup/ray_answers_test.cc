#include "controllers/cleanup/ray_answers.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>

namespace berth::cleanup {
namespace {

constexpr auto kIdleState = Reading::State::kIdle;
constexpr auto kActiveState = Reading::State::kActive;
constexpr auto kUnknownState = Reading::State::kUnknown;

Reading::State StateAfter(std::string_view topic, std::string_view answer) {
  Reading reading{.state = kIdleState};
  Judge(*std::ranges::find(DashboardQuestions(), topic, &Question::topic), answer, reading);
  return reading.state;
}

std::string Listed(std::string_view entries, std::string_view more = "") {
  return fmt::format(R"({{"result": true, "data": {{"result": {{"result": [{}]{}}}}}}})", entries, more);
}

std::string Loaded(std::string_view report) {
  return fmt::format(R"({{"result": true, "data": {{"clusterStatus": {{"loadMetricsReport": {{{}}}}}}}}})", report);
}

TEST(RayAnswers, WhatHoldsResourcesIsActivity) {
  for (const char* state : {"ALIVE", "RESTARTING", "PENDING_CREATION", "SOMETHING_NEW"}) {
    EXPECT_EQ(StateAfter("actors", Listed(fmt::format(R"({{"state": "{}"}})", state))), kActiveState) << state;
  }
  EXPECT_EQ(StateAfter("activity", R"({"driver": {"is_active": "ACTIVE"}})"), kActiveState);
  EXPECT_EQ(StateAfter("jobs", R"([{"status": "PENDING"}])"), kActiveState);
  EXPECT_EQ(StateAfter("tasks", Listed(R"({"state": "PENDING_NODE_ASSIGNMENT"})")), kActiveState);
  EXPECT_EQ(StateAfter("placement groups", Listed(R"({"state": "CREATED"})")), kActiveState);
  EXPECT_EQ(StateAfter("resources", Loaded(R"("usage": {"CPU": [0.0, 2.0], "GPU": [0.25, 1.0]})")), kActiveState);
  EXPECT_EQ(StateAfter("resources", Loaded(R"("usage": {}, "requestDemand": [[{"GPU": 1}, 4]])")), kActiveState);
  EXPECT_EQ(StateAfter("Serve", R"({"applications": {"a": {}}})"), kActiveState);
}

TEST(RayAnswers, WhatHasEndedIsNot) {
  EXPECT_EQ(StateAfter("actors", Listed("", R"(, "total": 3, "num_after_truncation": 3)")), kIdleState);
  EXPECT_EQ(StateAfter("tasks", Listed("", R"(, "total": 500000, "num_after_truncation": 0)")), kIdleState);
  EXPECT_EQ(StateAfter("resources", Loaded(R"("usage": {"GPU": [0.0, 1.0]}, "pgDemand": [])")), kIdleState);
  EXPECT_EQ(StateAfter("resources", R"({"result": true, "data": {"clusterStatus": null}})"), kIdleState);
}

TEST(RayAnswers, TheLatestEndIsTheLastActivity) {
  Reading reading{.state = kIdleState};
  Judge(DashboardQuestions().front(), R"({"driver":{"is_active":"INACTIVE","last_activity_at":1800000000.5}})",
        reading);
  EXPECT_EQ(reading.last_active, Instant(Duration(1'800'000'000'500)));
  Judge(DashboardQuestions().back(), R"([{"status":"FAILED","start_time":1,"end_time":1800000007000}])", reading);
  EXPECT_EQ(reading.last_active, Instant(Duration(1'800'000'007'000)));
  EXPECT_EQ(reading.state, kIdleState);
}

TEST(RayAnswers, OnlyRaysOwnBookkeepersMayOutliveTheWork) {
  constexpr std::string_view kActor = R"({{"state": "ALIVE", "class_name": "_StatsActor", "ray_namespace": "{}"}})";
  EXPECT_EQ(StateAfter("actors", Listed(fmt::format(kActor, "_dataset_stats_actor"))), kIdleState);
  EXPECT_EQ(StateAfter("actors", Listed(fmt::format(kActor, "mine"))), kActiveState);
}

TEST(RayAnswers, AnIncompleteListProvesNothing) {
  for (const char* more : {R"(, "total": 10001, "num_after_truncation": 10000)", R"(, "num_filtered": 1)",
                           R"(, "partial_failure_warning": "a node is away")", R"(, "warnings": ["no data"])"}) {
    EXPECT_EQ(StateAfter("actors", Listed("", more)), kUnknownState) << more;
    EXPECT_EQ(StateAfter("placement groups", Listed("", more)), kUnknownState) << more;
  }
}

TEST(RayAnswers, NorDoesAnAnswerThatCannotBeRead) {
  for (const Question& question : DashboardQuestions()) {
    for (const char* answer : {"", "null", "<html>", "7", R"({"result": fal)"}) {
      EXPECT_EQ(StateAfter(question.topic, answer), kUnknownState) << question.topic << ": " << answer;
    }
  }
  for (const char* answer : {"{}", R"({"driver": {"is_active": "ERROR"}})", R"({"driver": 3})"}) {
    EXPECT_EQ(StateAfter("activity", answer), kUnknownState) << answer;
    EXPECT_EQ(StateAfter("jobs", answer), kUnknownState) << answer;
  }
  EXPECT_EQ(StateAfter("actors", R"({"result": false, "data": {"result": null}})"), kUnknownState);
  EXPECT_EQ(StateAfter("resources", Loaded(R"("usage": {"GPU": ["one", 1]})")), kUnknownState);
  EXPECT_EQ(StateAfter("resources", Loaded("")), kUnknownState);
}

}  // namespace
}  // namespace berth::cleanup
