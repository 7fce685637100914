#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "fake_server/test_server.h"
#include "k8s/runtime/collections.h"
#include "scheduler/binder.h"
#include "scheduler/evictor.h"
#include "scheduler/reporter.h"

namespace berth::scheduler {
namespace {

using fake::Json;
using fake::TestServer;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using Call = TestServer::Call;
using namespace std::chrono_literals;

api::Ref RefTo(const std::string& name) { return {.ns = "default", .name = name, .uid = "uid-" + name}; }

core::ClaimUse Use(const std::string& claim, bool fresh = true, std::vector<std::string> conditions = {}) {
  const api::DeviceResult device{.request = "gpu",
                                 .driver = "d",
                                 .pool = "n",
                                 .device = "gpu-" + claim,
                                 .binding_conditions = std::move(conditions),
                                 .binding_failure_conditions = {"Broken"}};
  return {.claim = RefTo(claim),
          .allocation = std::make_shared<api::Allocation>(api::Allocation{.results = {device}}),
          .fresh = fresh};
}

core::Binding On(const std::string& pod, std::vector<core::ClaimUse> claims = {}) {
  return {.pod = RefTo(pod), .node = "n", .claims = std::move(claims)};
}

TEST(Protobuf, AnEditKeepsEveryOtherByteAndRefusesWhatIsCutShort) {
  const std::string magic("k8s\0", 4);
  const std::string spec = live::ProtobufField(2, std::string(300, ' '));
  const std::string name_and_generation = live::ProtobufField(1, "name") + "\x38\x81\x01";
  const std::string before = spec + live::ProtobufField(1, live::ProtobufField(14, "old") + name_and_generation);
  const std::string after =
      spec + live::ProtobufField(1, name_and_generation + live::ProtobufField(14, "a") + live::ProtobufField(14, "b"));
  const std::vector<live::ProtobufEdit> edits = {{.outer = 1, .inner = 14, .values = {"a", "b"}}};
  const std::string object = magic + live::ProtobufField(2, before);
  EXPECT_EQ(live::EditProtobuf(object, edits), magic + live::ProtobufField(2, after));
  for (size_t size = magic.size() + 1; size < object.size(); ++size) {
    EXPECT_FALSE(live::EditProtobuf(object.substr(0, size), edits)) << size;
  }
  EXPECT_FALSE(live::EditProtobuf("{}", edits));
}

// The parts that write, with an engine that only keeps the objects. There are pods p and q, and claims a and b.
class Writes : public ::testing::Test {
 protected:
  Writes() {
    watches.Start();
    for (const char* name : {"p", "q"}) AddPod(name);
    for (const std::string name : {"a", "b"}) {
      server.store.Create("resourceclaims/" + name, fake::Parse(R"({"metadata": {"finalizers": ["example.com/keep"]},
        "spec": {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "c"}}]}}})"));
    }
    loop.Drain();
  }

  void AddPod(const std::string& name) {
    server.store.Create("pods/" + name,
                        fake::Parse(R"({"spec": {"schedulerName": "berth", "containers": [{"name": "c"}]}})"));
  }
  void Start(std::vector<core::Binding> bindings, Duration span = 30s) {
    binder.Add(core::Start{std::move(bindings)});
    loop.Advance(span);
  }
  void Settle(Duration span = 1s) {
    server.Flush();
    loop.Advance(span);
    server.Flush();
    loop.Drain();
  }
  // Answers the next `times` calls of that description with `reply`, after carrying them out if `applied`.
  void Fail(std::string what, kube::Reply reply, int times = 1000, bool applied = false) {
    server.intercept = [=, this, what = std::move(what), reply = std::move(reply)](Call& call) mutable {
      if (TestServer::Describe(call) != what || times-- <= 0) return false;
      if (applied) fake::Serve(server.store, call.request);
      call.Finish(reply);
      return true;
    };
  }

  Json Claim(const std::string& name) { return server.Copy("resourceclaims/" + name); }
  bool IsBound(const std::string& pod) { return server.Copy("pods/" + pod)["spec"].contains("nodeName"); }
  bool IsUntouched(const std::string& claim) {
    return Claim(claim)["status"].empty() && Claim(claim)["metadata"]["finalizers"] == Json{"example.com/keep"};
  }
  std::vector<std::string> Users(const std::string& claim) {
    std::vector<std::string> names;
    for (const Json& user : Claim(claim)["status"].value("reservedFor", Json::array())) names.push_back(user["name"]);
    return names;
  }
  std::vector<std::string> EventReasons() {
    std::vector<std::string> reasons;
    for (const std::string& key : server.store.Keys("events")) reasons.push_back(server.Copy(key)["reason"]);
    return reasons;
  }
  ptrdiff_t Count(std::string_view write) { return std::ranges::count(server.writes, write); }

  kube::FakeLoop loop;
  kube::FakeTransport transport{loop};
  TestServer server{loop, transport};
  core::Policy policy;
  core::Engine engine;
  live::Watches watches{loop, transport};
  Sources sources{watches,
                  {.put =
                       [this](api::Object object) {
                         reporter.Put(object);
                         engine.Put(std::move(object));
                       },
                   .erase =
                       [this](const api::Object& object) {
                         reporter.Erase(object);
                         engine.Erase(object);
                       },
                   .listed = [] {}}};
  WriteQueue queue{loop, transport};
  Editor editor{loop, engine, sources, queue};
  Events events{loop, queue};
  Context context{loop, sources, queue, editor, events, policy};
  std::map<std::string, std::string> failed;
  std::map<std::string, bool> refused;
  Reporter reporter{context};
  Binder binder{context, [this](const core::Binding& binding, std::string cause) {
                  EXPECT_TRUE(failed.emplace(binding.pod.name, std::move(cause)).second);
                }};
  Evictor evictor{context, [this](const api::Ref& pod, bool was_refused) { refused[pod.name] = was_refused; }};
};

TEST_F(Writes, AGangIsBoundOnlyAfterAllItsClaims) {
  Start({On("p", {Use("a")}), On("q", {Use("b")})});
  EXPECT_THAT(server.writes, ElementsAre("PATCH resourceclaims/a", "PATCH resourceclaims/b",
                                         "PATCH resourceclaims/a/status", "PATCH resourceclaims/b/status",
                                         "POST pods/p/binding", "POST pods/q/binding", "POST events", "POST events"));
  EXPECT_EQ(Claim("a")["metadata"]["finalizers"], (Json{"example.com/keep", api::kClaimFinalizer}));
  EXPECT_THAT(Users("a"), ElementsAre("p"));
  EXPECT_THAT(failed, IsEmpty());
}

TEST_F(Writes, ASharedClaimTakesOneWriteAStartInTurn) {
  AddPod("r");
  server.Flush();
  binder.Add(core::Start{{On("p", {Use("a")}), On("q", {Use("a")})}});
  Start({On("r", {Use("a", false)})});
  EXPECT_THAT(Users("a"), ElementsAre("p", "q", "r"));
  EXPECT_EQ(Count("PATCH resourceclaims/a"), 1);
  EXPECT_EQ(Count("PATCH resourceclaims/a/status"), 2);
}

TEST_F(Writes, WhatIsAlreadyTrueIsNotWritten) {
  Start({On("p", {Use("a")})});
  server.store.Patch("pods/p", R"({"spec": {"nodeName": null}})");
  Settle();
  server.writes.clear();
  Start({On("p", {Use("a", false)})});
  EXPECT_THAT(server.writes, ElementsAre("POST pods/p/binding", "POST events"));
}

TEST_F(Writes, AUseOfAnAllocationThatIsNotThereFails) {
  Start({On("p", {Use("a", false)})});
  EXPECT_THAT(failed, ElementsAre(Pair("p", HasSubstr("claim default/a: it lost its devices"))));
  EXPECT_THAT(server.writes, IsEmpty());
}

TEST_F(Writes, AConflictIsReadAgainAndKeepsWhatOthersWrote) {
  server.store.Patch("resourceclaims/a",
                     R"({"metadata": {"finalizers": ["example.com/new"]}, "status": {"future": 1}})");
  Start({On("p", {Use("a")})});
  EXPECT_TRUE(IsBound("p"));
  EXPECT_EQ(Claim("a")["metadata"]["finalizers"], (Json{"example.com/new", api::kClaimFinalizer}));
  EXPECT_EQ(Claim("a")["status"]["future"], 1);
}

TEST_F(Writes, AnotherSchedulersAllocationIsLeftAlone) {
  server.store.Patch("resourceclaims/a", R"({"status": {"allocation": {"devices": {"results": [
      {"request": "gpu", "driver": "d", "pool": "other", "device": "gpu-0"}]}}}})");
  const Json before = Claim("a");
  Start({On("p", {Use("a")})});
  EXPECT_THAT(failed, ElementsAre(Pair("p", HasSubstr("other devices"))));
  EXPECT_EQ(Claim("a"), before);
}

TEST_F(Writes, StaleWatchEventsDoNotRollAClaimBack) {
  server.store.Patch("resourceclaims/a", R"({"metadata": {"labels": {"old": "news"}}})");
  Start({On("p", {Use("a")})});
  const std::string version = engine.FindClaim("default/a")->meta.resource_version;
  EXPECT_EQ(version, Claim("a")["metadata"]["resourceVersion"].get<std::string>());
  server.Flush();
  EXPECT_EQ(engine.FindClaim("default/a")->meta.resource_version, version);
}

class EachWrite : public Writes, public ::testing::WithParamInterface<std::tuple<std::string, bool>> {};

TEST_P(EachWrite, AnUnknownOutcomeIsSettledByReading) {
  const auto& [write, applied] = GetParam();
  Fail(write, kube::Reply::Lost("reset"), 1, applied);
  Start({On("p", {Use("a")})});
  EXPECT_TRUE(IsBound("p"));
  EXPECT_THAT(Users("a"), ElementsAre("p"));
  EXPECT_EQ(Count(write), applied && write != "POST events" ? 1 : 2);
  EXPECT_THAT(EventReasons(), ElementsAre("Scheduled"));
  EXPECT_THAT(failed, IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Writes, EachWrite,
                         ::testing::Combine(::testing::Values("PATCH resourceclaims/a", "PATCH resourceclaims/a/status",
                                                              "POST pods/p/binding", "POST events"),
                                            ::testing::Bool()));

TEST_F(Writes, AnOutageIsWaitedOutWithFewRequests) {
  int requests = 0;
  server.intercept = [&requests](Call& call) {
    requests += static_cast<int>(call.request.path.contains("/resourceclaims/a"));
    call.Finish(kube::Reply::NotSent("connection refused"));
    return true;
  };
  Start({On("p", {Use("a")})}, 5min);
  EXPECT_LT(requests, 200);
  server.intercept = nullptr;
  loop.Advance(5s);
  EXPECT_TRUE(IsBound("p"));
  EXPECT_THAT(failed, IsEmpty());
}

TEST_F(Writes, AServerThatHasNotLoadedItsRolesRefusesNothingForGood) {
  const std::string denial = kube::StatusBody(403, "Forbidden", R"(User \"berth\" cannot do that)");
  server.intercept = [&](Call& call) {
    if (loop.Elapsed() < 12s) {
      call.Finish(loop.Elapsed() < 5s ? kube::Reply::NotSent("refused") : kube::Reply::FromHttp(403, denial));
    }
    return !call.open();
  };
  events.Add({.about = RefTo("q"), .reason = "Earlier"});
  Start({On("p", {Use("a")})});
  EXPECT_THAT(EventReasons(), ElementsAre("Scheduled", "Earlier"));
  EXPECT_THAT(failed, IsEmpty());

  Fail("POST pods/q/binding", kube::Reply::FromHttp(403, denial));
  Start({On("q")}, 1s);
  EXPECT_THAT(failed, ElementsAre(Pair("q", HasSubstr("cannot do that"))));
}

TEST_F(Writes, AnElectionInTheStoreFailsNoWrite) {
  const auto error = [](std::string_view text) { return kube::Reply::FromHttp(500, kube::StatusBody(500, "", text)); };
  Fail("POST pods/p/binding", error("etcdserver: leader changed"), 5);
  Start({On("p")});
  Fail("POST pods/q/binding", error("failed calling webhook"), 5);
  Start({On("q")});
  EXPECT_THAT(failed, ElementsAre(Pair("q", HasSubstr("webhook"))));
}

TEST_F(Writes, NothingIsTakenForAbsentWhileTheServerStarts) {
  server.intercept = [](Call& call) {
    const bool readiness = call.request.path == "/readyz";
    call.Answer(readiness ? 500 : 404, readiness ? "[-]poststarthook/start-apiextensions-controllers failed" : "");
    return true;
  };
  live::Watches late(loop, transport);
  const live::Feed& queues = late.Subscribe(live::Queues(), {});
  late.Start();
  loop.Advance(10s);
  EXPECT_FALSE(queues.synced());
  server.intercept = nullptr;
  loop.Advance(5s);
  EXPECT_TRUE(queues.synced() && queues.served());
}

TEST_F(Writes, NothingIsUndoneWhileAnUnansweredWriteCouldStillBeApplied) {
  Fail("POST pods/p/binding", kube::Reply::Lost("reset"));
  Start({On("p", {Use("a")})});
  server.store.Patch("pods/p", R"({"spec": {"nodeName": "n"}})");
  loop.Advance(1min);
  EXPECT_THAT(Users("a"), ElementsAre("p"));
  EXPECT_THAT(failed, IsEmpty());

  Fail("POST pods/q/binding", kube::Reply::Lost("reset"));
  Start({On("q", {Use("b")})}, 90s);
  EXPECT_TRUE(IsUntouched("b"));
  EXPECT_THAT(failed, ElementsAre(Pair("q", HasSubstr("reset"))));
}

TEST_F(Writes, NoDeviceIsAllocatedForAPodThatWentMeanwhile) {
  server.intercept = [this](Call& /*call*/) {
    if (server.store.Find("pods/p") != nullptr) server.store.Delete("pods/p");
    server.Flush();
    return false;
  };
  Start({On("p", {Use("a")})});
  EXPECT_EQ(Count("PATCH resourceclaims/a/status"), 0);
  EXPECT_TRUE(IsUntouched("a"));
}

TEST_F(Writes, APodThatFailsToJoinAClaimFreesItIfTheOthersHaveLeft) {
  Start({On("p", {Use("a")})});
  server.intercept = [this](Call& call) {
    if (TestServer::Describe(call) != "POST pods/q/binding") return false;
    server.store.Edit("resourceclaims/a", [](Json& claim) { claim["status"]["reservedFor"].erase(0); });
    call.Finish(fake::Refusal(403, "Forbidden"));
    return true;
  };
  Start({On("q", {Use("a", false)})});
  EXPECT_TRUE(IsUntouched("a"));
}

TEST_F(Writes, AFailedClaimUndoesTheWholeStart) {
  for (const int code : {403, 500}) {
    failed.clear();
    Fail("PATCH resourceclaims/b/status", fake::Refusal(code, "No"));
    Start({On("p", {Use("a")}), On("q", {Use("b")})});
    EXPECT_THAT(failed, ElementsAre(Pair("p", HasSubstr("claim default/b")), Pair("q", HasSubstr("claim default/b"))));
    EXPECT_TRUE(IsUntouched("a") && IsUntouched("b"));
    EXPECT_FALSE(IsBound("p") || IsBound("q"));
  }
}

TEST_F(Writes, ARefusedBindingUndoesThatPodAlone) {
  Fail("POST pods/q/binding", fake::Refusal(403, "Forbidden"));
  Start({On("p", {Use("a")}), On("q", {Use("a"), Use("b")})});
  EXPECT_THAT(failed, ElementsAre(Pair("q", HasSubstr("403"))));
  EXPECT_TRUE(IsBound("p"));
  EXPECT_THAT(Users("a"), ElementsAre("p"));
  EXPECT_TRUE(IsUntouched("b"));
}

TEST_F(Writes, AnExtendedClaimIsCreatedNamedAndRemovedAgain) {
  core::ClaimUse use = Use("x");
  use.claim.uid.clear();
  use.create = std::make_shared<workload::ExtendedClaim>(workload::ExtendedClaim{
      .spec = engine.FindClaim("default/a")->spec, .mappings = {{"c", "example.com/gpu", "gpu"}}});
  Fail("POST pods/p/binding", fake::Refusal(403, "Forbidden"));
  Start({On("p", {use})});
  EXPECT_THAT(server.writes, ElementsAre("POST resourceclaims", "PATCH resourceclaims/x/status", "PATCH pods/p/status",
                                         "POST pods/p/binding", "PATCH pods/p/status", "PATCH resourceclaims/x/status",
                                         "PATCH resourceclaims/x", "DELETE resourceclaims/x"));
  EXPECT_THAT(server.Copy("pods/p")["status"], IsEmpty());
}

class BindingConditions : public Writes {
 protected:
  BindingConditions() { Start({On("p", {Use("a", true, {"Attached"})}), On("q", {Use("b")})}, 1min); }

  void Report(std::string_view type) {
    server.store.Patch("resourceclaims/a", fmt::format(R"({{"status": {{"devices": [{{"driver": "d", "pool": "n",
        "device": "gpu-a", "conditions": [{{"type": "{}", "status": "True"}}]}}]}}}})",
                                                       type));
    Settle();
  }
  void ExpectUndone(const std::string& cause) {
    EXPECT_THAT(failed, ElementsAre(Pair("p", HasSubstr(cause)), Pair("q", HasSubstr(cause))));
    EXPECT_TRUE(IsUntouched("a") && IsUntouched("b") && binder.idle());
  }
};

TEST_F(BindingConditions, HoldTheWholeGangUntilMet) {
  EXPECT_TRUE(Claim("a")["status"]["allocation"].contains("allocationTimestamp"));
  EXPECT_FALSE(IsBound("p") || IsBound("q"));
  Report("Attached");
  EXPECT_TRUE(IsBound("p") && IsBound("q"));
}

TEST_F(BindingConditions, AFailureUndoes) {
  Report("Broken");
  ExpectUndone("d/n/gpu-a reports Broken");
}

TEST_F(BindingConditions, TheTimeoutUndoes) {
  loop.Advance(policy.binding_timeout);
  ExpectUndone("within 10m");
}

TEST_F(BindingConditions, ADeletedMemberUndoes) {
  server.store.Delete("pods/q");
  Settle();
  ExpectUndone("pod default/q: it was deleted");
}

TEST_F(BindingConditions, StoppingUndoes) {
  binder.Stop();
  Settle();
  ExpectUndone("shutting down");
}

TEST_F(Writes, AProvisionedVolumeMustBeBoundAndInReach) {
  server.store.Create("nodes/n", fake::Parse(R"({"metadata": {"labels": {"zone": "east"}}})"));
  for (const auto& [pod, zone] : {std::pair<std::string, std::string>{"p", "east"}, {"q", "west"}}) {
    const std::string claim = "persistentvolumeclaims/" + zone;
    server.store.Create(claim, fake::Parse(R"({"spec": {}})"));
    server.Flush();
    core::Binding binding = On(pod);
    binding.volumes = {{.claim = RefTo(zone), .selected_node = "n"}};
    Start({binding});
    EXPECT_EQ(server.Copy(claim)["metadata"]["annotations"][std::string(api::kSelectedNodeAnnotation)], "n");
    EXPECT_FALSE(IsBound(pod));

    server.store.Create("persistentvolumes/" + zone,
                        fake::Parse(R"({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms":
        [{"matchExpressions": [{"key": "zone", "operator": "In", "values": [")" +
                                    zone + R"("]}]}]}}}})"));
    server.store.Patch(claim, R"({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "status": {"phase": "Bound"}, "spec": {"volumeName": ")" +
                                  zone + R"("}})");
    Settle();
  }
  EXPECT_TRUE(IsBound("p"));
  EXPECT_THAT(failed, ElementsAre(Pair("q", HasSubstr("cannot reach its volume west"))));
}

TEST_F(Writes, AReleaseClearsAClaimUnlessItHasChanged) {
  Start({On("p", {Use("a")}), On("q", {Use("b")})});
  for (const char* name : {"a", "b"}) {
    binder.Release({.claim = RefTo(name), .resource_version = Claim(name)["metadata"]["resourceVersion"]});
  }
  server.store.Patch("resourceclaims/b", "{}");
  Settle();
  EXPECT_TRUE(IsUntouched("a"));
  EXPECT_THAT(Users("b"), ElementsAre("q"));
}

TEST_F(Writes, ABacklogIsBoundedAndGoesBeforeEventsForAWhile) {
  constexpr int kPods = 640;  // 20 s of bindings.
  for (int i = 0; i < kPods; ++i) AddPod(fmt::format("x{}", i));
  server.Flush();
  size_t most_open = 0;
  std::optional<Duration> first_event;
  server.intercept = [&](Call& call) {
    most_open = std::max(most_open, transport.Open("/binding").size());
    if (!first_event && call.request.path.contains("/events")) first_event = loop.Elapsed();
    loop.After(1s, [&] { call.Finish(fake::Serve(server.store, call.request)); }).Detach();
    return true;
  };
  for (int i = 0; i < kPods; ++i) binder.Add(core::Start{{On(fmt::format("x{}", i))}});
  loop.Advance(WriteQueue::kPatience + 3s);
  EXPECT_EQ(most_open, WriteQueue::kUrgentSlots);
  EXPECT_EQ(first_event, WriteQueue::kPatience);
  EXPECT_LE(Count("POST events"), 8);
  loop.Advance(100s);
  EXPECT_EQ(EventReasons().size(), kPods);
}

TEST_F(Writes, OneQueuesBacklogDoesNotHoldUpAnother) {
  core::Start gang{.queue = "big"};
  for (int i = 0; i < 400; ++i) {
    AddPod(fmt::format("x{}", i));
    gang.bindings.push_back(On(fmt::format("x{}", i)));
  }
  server.Flush();
  server.intercept = [](Call& call) { return call.request.path.contains("/pods/x"); };
  binder.Add(gang);
  loop.Drain();
  binder.Add({.bindings = {On("q")}, .queue = "small"});
  loop.Drain();
  EXPECT_EQ(Count("POST pods/q/binding"), 1);
}

core::EvictionPlan PlanAgainst(const std::vector<std::string>& pods) {
  core::EvictionPlan plan{.annotation =
                              core::Annotation{.on = {.ref = RefTo("p")}, .key = "berth.dev/hold", .value = "n"}};
  for (const std::string& pod : pods) plan.evictions.push_back({RefTo(pod), "Reclaimed", "for p"});
  return plan;
}

TEST_F(Writes, EvictionsFollowTheMarkAndEndAtARefusal) {
  for (const char* name : {"r", "s"}) AddPod(name);
  server.Flush();
  Fail("POST pods/r/eviction", fake::Refusal(429, "TooManyRequests"));
  evictor.Add(PlanAgainst({"q", "r", "s"}));
  Settle();
  std::erase(server.writes, "POST events");
  EXPECT_THAT(server.writes, ElementsAre("PATCH pods/p", "POST pods/q/eviction", "POST pods/r/eviction"));
  EXPECT_THAT(refused, ElementsAre(Pair("r", true), Pair("s", false)));
  EXPECT_THAT(EventReasons(), ElementsAre("Evict"));
}

TEST_F(Writes, AnOverloadedServerDelaysAnEvictionForAsLongAsItAsks) {
  kube::Reply overloaded = kube::Reply::FromHttp(429, "Too many requests");
  overloaded.retry_after = 16s;
  Fail("POST pods/q/eviction", overloaded, 1);
  evictor.Add(PlanAgainst({"q"}));
  Settle(15s);
  EXPECT_EQ(Count("POST pods/q/eviction"), 1);
  Settle(2s);
  EXPECT_THAT(EventReasons(), ElementsAre("Evict"));
  EXPECT_THAT(refused, IsEmpty());
}

TEST_F(Writes, APodThatStartsMeanwhileIsNotEvictedOverACollision) {
  server.intercept = [this](Call& call) {
    if (TestServer::Describe(call) != "POST pods/q/eviction") return false;
    const Json seen = server.Copy("pods/q")["metadata"]["resourceVersion"];
    EXPECT_EQ(fake::Parse(call.request.body)["deleteOptions"]["preconditions"]["resourceVersion"], seen);
    server.store.Patch("pods/q", R"({"status": {"phase": "Running"}})");
    call.Finish(fake::Refusal(409, "Conflict"));
    return true;
  };
  evictor.Add(core::EvictionPlan{
      .evictions = {{.pod = RefTo("q"), .reason = std::string(core::kCollisionReason), .only_if_unstarted = true}}});
  Settle();
  EXPECT_EQ(Count("POST pods/q/eviction"), 1);
  EXPECT_THAT(refused, ElementsAre(Pair("q", true)));
}

TEST_F(Writes, NothingIsEvictedWithoutTheMarkOrWhenPausedOrReporting) {
  core::EvictionPlan report = PlanAgainst({"q"});
  report.report_only = true;
  evictor.Add(report);
  evictor.Add(PlanAgainst({"q"}));
  policy.eviction = core::Policy::Eviction::kPaused;
  Settle();
  EXPECT_THAT(refused, ElementsAre(Pair("q", false)));

  policy.eviction = core::Policy::Eviction::kOn;
  Fail("PATCH pods/p", fake::Refusal(403, "Forbidden"));
  evictor.Add(PlanAgainst({"q"}));
  Settle();
  EXPECT_EQ(Count("POST pods/q/eviction"), 0);
  EXPECT_THAT(EventReasons(), ElementsAre("WouldEvict"));
}

TEST_F(Writes, ANewMessageWaitsButANewReasonDoesNot) {
  const auto report = [this](const char* reason, const char* message) {
    reporter.Add({.waits = {{RefTo("p"), reason, message}}});
    Settle();
    return server.Copy("pods/p")["status"]["conditions"][0]["message"].get<std::string>();
  };
  EXPECT_EQ(report("Unschedulable", "first"), "first");
  EXPECT_EQ(report("OverQuota", "second"), "second");
  EXPECT_EQ(report("OverQuota", "third"), "second");
  EXPECT_EQ(report("OverQuota", "fourth"), "second");
  Settle(Reporter::kLongPause);
  EXPECT_EQ(report("OverQuota", "fourth"), "fourth");
  Settle(1min);
  EXPECT_EQ(Count("PATCH pods/p/status"), 3);
  EXPECT_EQ(EventReasons().size(), 3);
}

TEST_F(Writes, APodThatWasBoundMeanwhileIsNotCalledUnscheduled) {
  server.store.Patch("pods/p", R"({"spec": {"nodeName": "n"}})");
  reporter.Add({.waits = {{RefTo("p"), "Unschedulable", "full"}}});
  loop.Advance(1s);
  Settle(1min);
  EXPECT_THAT(server.Copy("pods/p")["status"], IsEmpty());
  EXPECT_THAT(EventReasons(), IsEmpty());
}

TEST_F(Writes, KubernetesOwnPodGroupStartsWholeAndItsConditionStaysTrue) {
  server.store.Create("queues/default", fake::Parse(R"({"spec": {}})"));
  server.store.Create("nodes/n", fake::Parse(R"({"status": {"allocatable": {"pods": "110"}}})"));
  server.store.Create("kubernetesgroups/g",
                      fake::Parse(R"({"spec": {"schedulingPolicy": {"gang": {"minCount": 2}}}})"));
  // Volcano's of the same name is another gang.
  server.store.Create("podgroups/g", fake::Parse(R"({"spec": {"minMember": 9}})"));
  const auto add_member = [&](const std::string& name) {
    server.store.Create(
        "pods/" + name,
        fake::Parse(R"({"spec": {"schedulerName": "berth", "schedulingGroup": {"podGroupName": "g"}}})"));
  };
  const auto decide = [&] {
    Settle();
    for (core::Start& start : engine.Decide(loop.Now()).starts) binder.Add(std::move(start));
    Settle();
    EXPECT_THAT(engine.Decide(loop.Now()).starts, IsEmpty());
    reporter.Add(engine.TakeReport());
    Settle(1min);
    return server.Copy("kubernetesgroups/g")["status"];
  };
  add_member("g-0");
  Json status = decide();
  EXPECT_FALSE(IsBound("g-0"));
  EXPECT_FALSE(status.contains("phase"));
  EXPECT_EQ(status["conditions"][0]["type"], "PodGroupInitiallyScheduled");
  EXPECT_EQ(status["conditions"][0]["reason"], "Unschedulable");
  EXPECT_THAT(status["conditions"][0]["message"].get<std::string>(), HasSubstr("1 of 2 pods"));

  add_member("g-1");
  status = decide();
  EXPECT_TRUE(IsBound("g-0") && IsBound("g-1"));
  EXPECT_EQ(status["conditions"][0]["status"], "True");

  engine.Erase(api::Pod{.meta = {.ns = "default", .name = "g-1"}});
  EXPECT_EQ(decide(), status);
}

TEST_F(Writes, QueueStatusIsWrittenOnceAndNotWhileVolcanoLives) {
  server.store.Create("queues/t", fake::Parse(R"({"spec": {}, "status": {"allocated": {"memory": "1Gi"}}})"));
  server.Flush();
  core::QueueReport report{.queue = {.name = "t", .uid = "uid-t"},
                           .status = {.state = "Open", .running = 1, .allocated = {{"cpu", Quantity::Units(2)}}},
                           .problem = "its parent is missing"};
  reporter.YieldToVolcano(true);
  reporter.Add({.queues = {report}});
  Settle();
  EXPECT_THAT(server.writes, IsEmpty());

  reporter.YieldToVolcano(false);
  Settle();
  Json stored = server.Copy("queues/t");
  EXPECT_EQ(stored["status"]["allocated"], (Json{{"cpu", "2"}}));
  EXPECT_EQ(stored["metadata"]["annotations"]["berth.dev/problem"], report.problem);

  report.problem.clear();
  reporter.Add({.queues = {report}});
  Settle(1min);
  EXPECT_THAT(server.Copy("queues/t")["metadata"]["annotations"], IsEmpty());
  EXPECT_EQ(Count("PATCH queues/t/status"), 1);
  EXPECT_THAT(EventReasons(), ElementsAre("InvalidQueue"));
}

}  // namespace
}  // namespace berth::scheduler
