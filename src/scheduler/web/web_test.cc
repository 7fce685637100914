#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <httplib.h>

#include <atomic>
#include <thread>
#include <utility>

#include "k8s/runtime/http_server.h"
#include "k8s/runtime/metered_transport.h"
#include "k8s/runtime/probes.h"
#include "scheduler/web/cells.h"
#include "scheduler/web/dashboard.h"
#include "scheduler/web/documents.h"
#include "scheduler/web/gauges.h"
#include "scheduler/web/history.h"

namespace berth::web {
namespace {

using testing::HasSubstr;
using testing::Not;

core::QueueView QueueUsing(const std::string& name, const std::string& parent, int64_t gpus) {
  core::QueueView queue{.name = name, .parent = parent};
  queue.used["nvidia.com/gpu"] = Quantity::Units(gpus);
  return queue;
}

TEST(History, ChargesEachQueueWithoutItsDescendants) {
  const std::vector<core::QueueView> queues = {QueueUsing("root", "", 7), QueueUsing("lab", "root", 7),
                                               QueueUsing("a", "lab", 2), QueueUsing("b", "lab", 5)};
  History history;
  history.Add(Instant(), queues);
  const Sample::Use& use = history.samples().front()->resources.begin()->second;
  EXPECT_EQ(use.total, 7);
  EXPECT_THAT(use.queues, testing::ElementsAre(testing::Pair("b", 5), testing::Pair("a", 2)));
}

TEST(History, StaysBoundedAndSpansADay) {
  History history;
  Instant now;
  for (; now < Instant(std::chrono::hours(72)); now += std::chrono::seconds(1)) {
    if (history.Due(now)) history.Add(now, {});
  }
  EXPECT_EQ(history.samples().size(), History::kMostSamples);
  EXPECT_EQ(std::chrono::floor<std::chrono::hours>(now - history.samples().front()->at).count(), 25);
}

TEST(Cells, CountTaintedClosedAndScatteredAccelerators) {
  core::NodeView mixed{.name = "mixed", .open = true};
  mixed.devices.push_back({.id = "d/p/gpu-0", .free = 500});
  mixed.devices.push_back({.id = "d/p/gpu-0-half", .free = 0, .partition = true});
  mixed.devices.push_back({.id = "d/p/gpu-1", .free = 1000, .taint = api::Taint{.key = "xid"}});
  mixed.tenants.push_back({.accelerators = 500, .devices = {"d/p/gpu-0-half"}, .portions = {500}});
  const core::NodeView idle{.open = true, .plugin_accelerators = 8000, .free_plugin_accelerators = 8000};
  const core::NodeView closed{.plugin_accelerators = 4000, .free_plugin_accelerators = 3000};

  const std::vector<core::NodeView> nodes = {mixed, idle, closed};
  const Tally tally = TallyOf(nodes);
  EXPECT_EQ(tally.allocated, 1500);
  EXPECT_EQ(tally.free, 8500);
  EXPECT_EQ(tally.unavailable, 4000);
  EXPECT_EQ(tally.scattered, 500);
  const std::vector<Cell> cells = CellsOf(mixed);
  ASSERT_EQ(cells.size(), 2U);
  EXPECT_EQ(cells[0].parts.at(0).tenant, mixed.tenants.data());
  EXPECT_TRUE(cells[1].parts.empty());
}

TEST(Cells, ASharedGpuIsSplitBetweenItsUsersAndClaimsWithoutPods) {
  core::NodeView node{.devices = {{.id = "gpu-1", .free = 0}, {.id = "gpu-10", .free = 250}}};
  for (int i = 0; i < 3; ++i) node.tenants.push_back({.devices = {"gpu-1"}, .portions = {333}});
  node.tenants.push_back({.devices = {"gpu-10"}, .portions = {250}});
  const std::vector<Cell> cells = CellsOf(node);
  const auto part = [&](int tenant, int64_t used) {
    return testing::FieldsAre(tenant < 0 ? nullptr : &std::as_const(node).tenants.at(tenant), used);
  };
  EXPECT_THAT(cells.at(0).parts, testing::ElementsAre(part(0, 333), part(1, 333), part(2, 334)));
  EXPECT_THAT(cells.at(1).parts, testing::ElementsAre(part(3, 250), part(-1, 500)));
}

TEST(Gauges, WaitingWorkCannotInventSeries) {
  Snapshot snapshot{.ready = true};
  snapshot.overview.queues = {QueueUsing("root", "", 2),
                              core::QueueView{.name = "typo", .problem = "it does not exist"}};
  snapshot.overview.queues[0].waiting["example.com/invented"] = Quantity::Units(1);
  snapshot.overview.waits.push_back({.queue = "typo", .reason = "RefusedByQueue"});
  const std::string text = GaugeText(snapshot);
  EXPECT_THAT(
      text, HasSubstr(R"(volcano_queue_allocated_scalar_resources{queue_name="root",resource="nvidia.com/gpu"} 2000)"));
  EXPECT_THAT(text, HasSubstr("volcano_unschedule_job_count 1"));
  EXPECT_THAT(text, Not(HasSubstr("typo")));
  EXPECT_THAT(text, Not(HasSubstr("invented")));
}

Snapshot WithALongLine() {
  Snapshot snapshot;
  snapshot.jobs.assign(kMostRows + 1, {.ns = "team", .queue = "crowded", .pods = {{.name = "p", .state = "Waiting"}}});
  snapshot.jobs.back().name = "last";
  return snapshot;
}

TEST(Documents, ALongLineDoesNotHideAnotherQueue) {
  Snapshot snapshot = WithALongLine();
  snapshot.jobs.push_back({.queue = "quiet", .pods = {{.state = "Waiting"}}});
  EXPECT_THAT(StateDocument(snapshot), HasSubstr("quiet"));
}

TEST(Documents, AJobThatIsSoughtIsShownFromAnyPlaceInLine) {
  EXPECT_THAT(StateDocument(WithALongLine()), Not(HasSubstr("team/last")));
  EXPECT_THAT(StateDocument(WithALongLine(), {.text = "M/LA"}), HasSubstr("team/last"));
}

TEST(Explainer, RunsOneCommandAtATimeAndKeepsItsAnswerBriefly) {
  Explainer explainer({"sh", "-c", R"(echo "$1 $2"; [ "$2" = job/a ] || { echo no such job >&2; exit 1; })", "sh"});
  const auto await = [&](const std::string& target, Instant now) {
    std::optional<Explainer::Answer> answer;
    while (!(answer = explainer.Ask("team", target, now))) std::this_thread::yield();
    return *answer;
  };
  const Instant later(std::chrono::minutes(1));
  EXPECT_THAT(await("job/a", Instant()), testing::FieldsAre(Instant(), "--namespace=team job/a", false));
  EXPECT_THAT(await("job/b", Instant()), testing::FieldsAre(Instant(), "no such job", true));
  EXPECT_TRUE(explainer.Ask("team", "job/a", Instant()));
  EXPECT_EQ(await("job/a", later).at, later);
}

TEST(EvictionLog, ALargeGangHidesNoOther) {
  EvictionLog log;
  log.Add(Instant(), {.message = "small"}, false);
  for (int i = 0; i < 1000; ++i) log.Add(Instant(), {.message = "large"}, false);
  log.Add(Instant(EvictionLog::kEntrySpan), {.message = "large"}, false);
  ASSERT_EQ(log.entries().size(), 3U);
  EXPECT_EQ(log.entries()[1].count, 1000U);
  EXPECT_EQ(log.entries()[1].pods.size(), 1000U);
  EXPECT_EQ(log.entries()[2].message, "small");

  for (int i = 0; i < 1000; ++i) log.Add(Instant(), {.message = std::to_string(i)}, false);
  EXPECT_EQ(log.entries().size(), EvictionLog::kMostEntries);
  EXPECT_EQ(log.entries().front().message, "999");

  for (size_t i = 0; i <= EvictionLog::kMostNames; ++i) log.Add(Instant(), {.message = "huge"}, false);
  ASSERT_EQ(log.entries().size(), 1U);
  EXPECT_EQ(log.entries().front().pods.size(), EvictionLog::kMostNames);
}

TEST(Monitor, ServesSeveralThreadsWhileTheLoopGoesOn) {
  Monitor monitor;
  Explainer explainer({});
  live::ProbeServer probes;
  ASSERT_TRUE(probes.Prepare({.listen = "127.0.0.1:0"}, {}, [&monitor] {
    const std::shared_ptr<const Snapshot> snapshot = monitor.Look();
    return snapshot ? GaugeText(*snapshot) : "";
  }));
  AddDashboard(probes.server(), monitor, explainer, nullptr);
  ASSERT_TRUE(probes.Listen());

  std::atomic<size_t> finished = 0;
  const auto fetch = [&](const char* path, const char* expected) {
    httplib::Client client(probes.url());
    client.set_read_timeout(60);
    for (int i = 0; i < 5; ++i) {
      const httplib::Result answer = client.Get(path);
      EXPECT_THAT(answer ? answer->body : "", HasSubstr(expected));
    }
    ++finished;
  };
  std::vector<std::jthread> viewers;
  viewers.emplace_back(fetch, "/data/state", "Reclaimed");
  viewers.emplace_back(fetch, "/data/state", "standby");
  viewers.emplace_back(fetch, "/metrics", "berth_leader 0");
  viewers.emplace_back(fetch, "/healthz", "ok");
  while (finished < viewers.size()) {
    monitor.evictions().Add(Instant(), {.reason = "Reclaimed"}, false);
    monitor.Tick(Instant(), nullptr);
    probes.Beat(true);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

TEST(Addresses, OnlyLiteralLoopbackCounts) {
  for (const char* host : {"localhost", "127.0.0.1", "127.8.0.1", "[::1]"}) EXPECT_TRUE(live::IsLoopback(host)) << host;
  for (const char* host : {"", "0.0.0.0", "[::]", "10.0.0.1", "127.0.0.1.example.com", "localhost.example.com"}) {
    EXPECT_FALSE(live::IsLoopback(host)) << host;
  }
}

TEST(Requests, AreCountedWithoutNames) {
  EXPECT_EQ(live::ResourceIn("/api/v1/namespaces/team/pods/p/binding"), "pods/binding");
  EXPECT_EQ(live::ResourceIn("/api/v1/namespaces/team"), "namespaces");
  EXPECT_EQ(live::ResourceIn("/api/v1/pods?watch=1&fieldSelector=a/b"), "pods");
  EXPECT_EQ(live::ResourceIn("/apis/scheduling.volcano.sh/v1beta1/queues/q/status"), "queues/status");
  EXPECT_EQ(live::ResourceIn("/apis/resource.k8s.io/v1"), "discovery");
}

}  // namespace
}  // namespace berth::web
