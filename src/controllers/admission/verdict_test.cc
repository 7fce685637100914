#include "controllers/admission/verdict.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace berth::admission {
namespace {

using ::testing::HasSubstr;

constexpr std::string_view kInQueue = R"("labels": {"volcano.sh/queue-name": "q"})";

// A suspended RayJob that was created at 10:00.
Verdict VerdictOnRayJob(std::string_view metadata, const Circumstances& around = {}) {
  const std::string text = fmt::format(
      R"({{"metadata": {{"name": "r", "uid": "u", "creationTimestamp": "2026-01-01T10:00:00Z", {}}},
           "spec": {{"suspend": true, "rayClusterSpec": {{"headGroupSpec": {{"template": {{}}}}}}}}}})",
      metadata);
  api::JsonParser parser;
  return VerdictOn(ReadApplicant(Kind::kRayJob, parser.Parse(text).value()).value(), around, {"berth"});
}

std::string Edited(int generation, std::string_view writers) {
  return fmt::format(R"({}, "generation": {}, "managedFields": [{}])", kInQueue, generation, writers);
}

const std::string kCreator =
    R"({"time": "2026-01-01T10:00:00Z", "fieldsV1": {"f:spec": {"f:suspend": {}, "f:rayClusterSpec": {}}}})";
const std::string kKubeRay = R"({"time": "2026-01-01T10:00:02Z", "fieldsV1": {"f:spec": {"f:rayClusterSpec": {}},
                                 "f:metadata": {"f:finalizers": {"v:\"ray.io/rayjob-finalizer\"": {}}}}})";

TEST(Verdict, AnEditThatLeavesSuspendAloneIsNoPause) {
  const std::string editor = R"({"time": "2026-01-01T11:00:00Z", "fieldsV1": {"f:spec": {"f:entrypoint": {}}}})";
  EXPECT_TRUE(VerdictOnRayJob(Edited(2, kKubeRay)).needs_a_group);
  EXPECT_TRUE(VerdictOnRayJob(Edited(5, kCreator + "," + kKubeRay + "," + editor)).needs_a_group);
}

TEST(Verdict, ASuspensionAfterTheStartStands) {
  for (const char* pause :
       {R"({"time": "2026-01-01T10:00:00Z", "fieldsV1": {"f:spec": {"f:suspend": {}}}})",
        R"({"time": "2026-01-01T11:00:00Z", "fieldsV1": {"f:spec": {"f:suspend": {}, "f:rayClusterSpec": {}}}})"}) {
    for (const std::string& metadata : {Edited(2, pause), Edited(3, kKubeRay + "," + pause)}) {
      const Verdict verdict = VerdictOnRayJob(metadata);
      EXPECT_FALSE(verdict.needs_a_group) << metadata;
      EXPECT_THAT(verdict.notice, HasSubstr("on purpose"));
    }
  }
}

TEST(Verdict, OnlyWhatPlainlyAsksIsAdmittedFromBeforeTheAdoption) {
  const std::string untouched = fmt::format(R"({}, "generation": 1)", kInQueue);
  const std::string scheduled =
      untouched + R"(, "ownerReferences": [{"kind": "RayCronJob", "name": "c", "uid": "c", "controller": true}])";
  const Circumstances old = {.namespace_queue = "team", .predates_adoption = true};
  EXPECT_EQ(VerdictOnRayJob(untouched, old).queue, "q");
  EXPECT_TRUE(VerdictOnRayJob(untouched, old).needs_a_group);
  for (const std::string& metadata : {scheduled, Edited(2, kKubeRay), std::string(R"("generation": 1)")}) {
    EXPECT_TRUE(VerdictOnRayJob(metadata, {.namespace_queue = "team"}).needs_a_group) << metadata;
    EXPECT_FALSE(VerdictOnRayJob(metadata, old).needs_a_group) << metadata;
    EXPECT_THAT(VerdictOnRayJob(metadata, old).notice, HasSubstr("already suspended"));
  }
}

}  // namespace
}  // namespace berth::admission
