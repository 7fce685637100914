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
  leaving.grace_end = ParseTime("2030-01-01T00:00:40Z").value();
  EXPECT_TRUE(after_exit_at("2030-01-01T00:00:15Z") == leaving);
  leaving.phase = PodPhase::kSucceeded;
  EXPECT_TRUE(after_exit_at("2030-01-01T00:00:05Z") == leaving);
}

TEST(Interruption, IsToldFromAFailure) {
  using enum Interruption;
  const std::pair<const char*, Interruption> cases[] = {
      {R"("reason": "OutOfnvidia.com/gpu")", kRejected},
      {R"("reason": "UnexpectedAdmissionError")", kRejected},
      {R"("reason": "SomethingNew", "message": "Pod was rejected: no")", kRejected},
      {R"("reason": "Evicted", "message": "The node was low on resource: memory.")", kDisrupted},
      {R"("containerStatuses": [{"allocatedResourcesStatus": [{"resources": [{"health": "Unhealthy"}]}]}])",
       kDisrupted},
      {R"("reason": "Evicted", "message": "Usage of EmptyDir volume exceeds the limit")", kNone},
      {R"("reason": "DeadlineExceeded")", kNone},
      {R"("conditions": [{"type": "DisruptionTarget", "status": "False"}])", kNone},
  };
  api::JsonParser parser;
  for (const auto& [fields, expected] : cases) {
    EXPECT_EQ(InterruptionIn(parser.Parse(fmt::format(R"({{"phase": "Failed", {}}})", fields)).value()), expected)
        << fields;
  }
}

}  // namespace
}  // namespace berth::jobs
