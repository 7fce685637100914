#include "model/jobs/pod_state.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace berth::jobs {
namespace {

TEST(PodState, KeepsAnEndThatCameBeforeTheDeletionThoughBothAreSeenAtOnce) {
  const PodState running{.uid = "u", .phase = PodPhase::kRunning, .unsettled = true};
  const auto after_exit_at = [&](const char* time) {
    const std::string text = fmt::format(
        R"({{"metadata": {{"uid": "u", "deletionTimestamp": "2030-01-01T00:00:40Z", "deletionGracePeriodSeconds": 30}},
            "status": {{"phase": "Succeeded", "containerStatuses": [{{"state": {{"terminated": {{"finishedAt": "{}"}}}}}}]}}}})",
        time);
    api::JsonParser parser;
    return ReadPodState(parser.Parse(text).value(), &running);
  };
  PodState leaving = running;
  leaving.presence = Presence::kTerminating;
  EXPECT_TRUE(after_exit_at("2030-01-01T00:00:15Z") == leaving);
  leaving.phase = PodPhase::kSucceeded;
  EXPECT_TRUE(after_exit_at("2030-01-01T00:00:05Z") == leaving);
}

}  // namespace
}  // namespace berth::jobs
