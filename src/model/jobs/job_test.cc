#include "model/jobs/job.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "k8s/api/decode.h"
#include "k8s/api/yaml.h"
#include "model/jobs/group.h"
#include "model/jobs/status.h"

namespace berth::jobs {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

// In `spec`, *t is a template that asks for one CPU.
Job JobWith(std::string_view spec, std::string_view name = "j") {
  const std::string text = fmt::format(
      "t: &t {{spec: {{containers: [{{name: c, image: i, resources: {{limits: {{cpu: 1}}}}}}]}}}}\n"
      "metadata: {{name: {}, uid: u}}\nspec: {{{}}}",
      name, spec);
  api::JsonParser parser;
  return ReadJob(parser.Parse(api::ParseDocuments(text, "job").value().documents.at(0).json).value());
}

api::PodGroup FirstGroupOf(const Job& job, const Priorities& priorities = {}) {
  api::JsonParser parser;
  const api::Json json =
      parser.Parse(GroupOf(job, MinimumOf(job, Survey(job, {}, {}), priorities), DescriptionByTemplates(job))).value();
  return api::DecodePodGroup(json, api::DecodeMeta(json["metadata"], "default"));
}

TEST(Job, HasTheWebhooksDefaults) {
  const Job job = JobWith(
      "plugins: {mpi: [--master, default0, -worker=default1]}, tasks: [{replicas: 2, template: *t }, {replicas: 6, "
      "template: *t , partitionPolicy: {totalPartitions: 3, partitionSize: 2, minPartitions: 2}}]");
  EXPECT_EQ(job.problem, "");
  EXPECT_EQ(job.scheduler_name, "volcano");
  EXPECT_EQ(job.queue, "default");
  EXPECT_EQ(job.max_retry, 3);
  EXPECT_EQ(job.min_available, 6);
  EXPECT_THAT(job.plugins.names(), ElementsAre("svc", "ssh", "mpi"));

  const api::PodGroup group = FirstGroupOf(job);
  EXPECT_EQ(group.meta.name, "j-u");
  EXPECT_THAT(group.spec.min_task_member, ElementsAre(Pair("default0", 2), Pair("default1", 4)));
  EXPECT_EQ(group.spec.min_resources.at("cpu"), Quantity::Units(6));
  EXPECT_EQ(group.spec.sub_groups.at(0).min_sub_groups, 2);
  EXPECT_TRUE(IsUpToDate(group, MinimumOf(job, Survey(job, {}, {}), {}), 0));
  EXPECT_FALSE(IsUpToDate(group, MinimumOf(job, Survey(job, {}, {}), {}), 1));
}

TEST(Job, NamesTheFieldThatIsWrong) {
  const std::string w = "tasks: [{name: w, replicas: 2, template: *t }]";
  const std::pair<std::string, const char*> cases[] = {
      {"tasks: []", "spec.tasks: a Job needs at least one task"},
      {"tasks: [{replicas: 1}]", "spec.tasks[0].template"},
      {"tasks: [{replicas: -1, template: *t }]", "replicas: must not be negative"},
      {"tasks: [{replicas: 2000000000, template: *t }]", "replicas: must not be above"},
      {"tasks: [{name: W, template: *t }]", "spec.tasks[0].name: must be at most 63 lower-case"},
      {"tasks: [{name: w, template: *t }, {name: w, template: *t }]", "spec.tasks[1].name: an earlier task"},
      {"tasks: [{replicas: 1, minAvailable: 2, template: *t }]", "minAvailable: is above the task's replicas"},
      {"tasks: [{template: {spec: {containers: [{name: c}]}}}]", "containers[0].image: is required"},
      {"tasks: [{template: {metdata: {}, spec: {}}}]", "template.metdata: unknown field"},
      {"tasks: [{template: {metadata: {lables: {}}, spec: {}}}]", "template.metadata.lables: unknown field"},
      {"tasks: [{template: {spec: {}}}]", "containers: a pod needs at least one"},
      {"tasks: [{template: {spec: {containers: [{name: c, env: [1]}]}}}]", "containers[0].env[0]: expected a mapping"},
      {"tasks: [{template: *t , dependsOn: {name: [x]}}]", "dependsOn.name[0]: there is no task \"x\""},
      {"tasks: [{replicas: 3, template: *t , partitionPolicy: {totalPartitions: 2, partitionSize: 2}}]",
       "partitionPolicy: totalPartitions times"},
      {w + ", minAvailable: 3", "spec.minAvailable: is above"},
      {w + ", minSuccess: 3", "spec.minSuccess: is above"},
      {w + ", policies: [{action: AbortJob}]", "needs either events or an exitCode"},
      {w + ", policies: [{event: PodFailed, exitCode: 1, action: AbortJob}]", "and not both"},
      {w + ", policies: [{exitCode: 0, action: AbortJob}]", "0 is not a failure"},
      {w + ", policies: [{events: ['*', PodFailed], action: AbortJob}]", "must stand alone"},
      {w + ", policies: [{event: Unknown, action: AbortJob}, {event: Unknown, action: RestartJob}]",
       "an earlier policy"},
      {w + ", policies: [{event: PodFailed, action: AbortJob, timeout: soon}]", "spec.policies[0].timeout"},
      {w + ", volumes: [{mountPath: /a}]", "needs volumeClaimName or volumeClaim"},
      {w + ", plugins: {nope: []}", "there is no plugin \"nope\""},
      {w + ", plugins: {svc: [--nope]}", "spec.plugins.svc[0]: unknown argument"},
      {w + ", plugins: {ssh: [--ssh-port=0]}", "--ssh-port must be a number from 1 to 65535"},
      {w + ", plugins: {pytorch: [--master=m]}", "there is no task \"m\""},
  };
  for (const auto& [spec, problem] : cases) EXPECT_THAT(JobWith(spec).problem, HasSubstr(problem)) << spec;
  EXPECT_THAT(JobWith("plugins: {tensorflow: []}, tasks: [{replicas: 150000, template: {spec: {containers: "
                      "[{name: a, image: i}, {name: b, image: i}]}}}]")
                  .problem,
              HasSubstr("spec.tasks[0].template: is too large once 150001 tasks, hosts and volumes"));
  EXPECT_THAT(JobWith(w, std::string(60, 'j')).problem, HasSubstr("longer than 63"));
  EXPECT_THAT(JobWith(w + ", plugins: {svc: []}", "a.b").problem, HasSubstr("metadata.name: names a Service"));
}

TEST(Job, TakesItsMinimumFromTheTasksOfHigherPriority) {
  const Job job = JobWith(
      "minAvailable: 3, tasks: [{name: low, replicas: 3, minAvailable: 1, template: *t }, {name: high, replicas: 3, "
      "minAvailable: 1, template: {spec: {priorityClassName: high, containers: [{name: c, resources: {requests: {cpu: "
      "10}}}]}}}]");
  EXPECT_EQ(FirstGroupOf(job, {{"high", 5}}).spec.min_resources.at("cpu"), Quantity::Units(21));
  EXPECT_EQ(FirstGroupOf(job).spec.min_resources.at("cpu"), Quantity::Units(12));
}

TEST(Job, LeavesOutPodSetsThatNoAnnotationCouldHold) {
  std::string tasks;
  for (int i = 0; i < 1024; ++i) tasks += "{replicas: 1, template: *t }, ";
  const api::PodGroup group = FirstGroupOf(JobWith("plugins: {svc: []}, tasks: [" + tasks + "]"));
  EXPECT_FALSE(group.meta.annotations.contains("berth.dev/pod-sets"));
  EXPECT_EQ(group.spec.min_resources.at("cpu"), Quantity::Units(1024));
}

TEST(Record, OpensAsTheFirstReleaseWroteIt) {
  const Record record{.version = 1,
                      .generation = 2,
                      .fates = {{"w", {Fate::kSucceeded, Fate::kMade}}},
                      .restarting = {{.task = "w", .first = 1, .last = 1}}};
  EXPECT_TRUE(DecodeRecord(R"({"format":1,"generation":2,"pods":{"w":"1s1m"},"version":1,)"
                           R"("restarting":[{"first":1,"last":1,"sparesSucceeded":false,"task":"w"}]})") == record);
}

TEST(Record, ReadsBackAndIsDroppedIfDamagedOrFromALaterBerth) {
  using enum Fate;
  const Record record{.version = 2,
                      .generation = 3,
                      .command = "c",
                      .fates = {{"w", {kUnmade, kMade, kMade, kSucceeded, kFailed}}},
                      .restarting = {{.task = "w", .first = 1, .last = 2, .excused = true}},
                      .delayed = {{.event = Event::kPodFailed,
                                   .task = "w",
                                   .action = Action::kAbortJob,
                                   .due = Instant(Duration(1500)),
                                   .excused = true}},
                      .interrupted = Instant(std::chrono::seconds(7))};
  EXPECT_TRUE(DecodeRecord(EncodeRecord(record)) == record);
  for (const char* text : {"", "[]", R"({"format":2})", R"({"format":1,"pods":{"w":"3"}})",
                           R"({"format":1,"pods":{"w":"4000000000m"}})"}) {
    EXPECT_FALSE(DecodeRecord(text).has_value()) << text;
  }
}

}  // namespace
}  // namespace berth::jobs
