#include "controllers/stored_pod/previewer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>
#include <vector>

#include "fake_server/test_server.h"

namespace berth::stored_pod {
namespace {

using ::testing::ElementsAre;

constexpr const char* kBarePod = R"({"spec": {"runtimeClassName": "vm", "containers": [
    {"name": "a"}, {"name": "b", "resources": {"limits": {"cpu": "3"}}}]}})";

class PreviewerTest : public ::testing::Test {
 protected:
  PreviewerTest() {
    server_.store.Create("limitranges/l", fake::Parse(R"({"spec": {"limits": [
        {"type": "Container", "defaultRequest": {"cpu": "2"}}, {"type": "Pod", "max": {"cpu": "9"}}]}})"));
    server_.store.Create("runtimeclasses/vm", fake::Parse(R"({"metadata": {}, "overhead": {"podFixed": {"cpu": "1"}},
        "scheduling": {"nodeSelector": {"vm": "yes"}, "tolerations": [{"key": "vm"}]}})"));
    server_.intercept = [this](fake::TestServer::Call& call) {
      if (call.request.method != kube::Method::kPost || !refusal_) return false;
      call.Finish(*refusal_);
      return true;
    };
    watches_.Start();
    loop_.Advance(std::chrono::seconds(1));
  }

  live::Task<> Keep(std::string pod, Preview* preview) {
    *preview = co_await previewer_.Ask("default", std::move(pod));
  }

  Preview Ask(const std::string& pod) {
    Preview preview;
    live::TaskSet tasks;
    tasks.Start(Keep(pod, &preview));
    loop_.Advance(std::chrono::milliseconds(100));
    return preview;
  }

  kube::FakeLoop loop_;
  kube::FakeTransport transport_{loop_};
  fake::TestServer server_{loop_, transport_};
  std::optional<kube::Reply> refusal_;
  live::Watches watches_{loop_, transport_};
  live::WriteQueue writes_{loop_, transport_};
  live::Events events_{loop_, writes_};
  std::vector<std::string> changes_;
  Previewer previewer_{{.loop = loop_, .watches = watches_, .writes = writes_, .events = events_},
                       [this](std::string_view ns) { changes_.emplace_back(ns); },
                       [] {}};
};

TEST_F(PreviewerTest, APodOverItsQuotaStillGetsItsDefaults) {
  refusal_ = fake::Refusal(403, "Forbidden", "pods is forbidden: exceeded quota: q");
  const Preview preview = Ask(kBarePod);
  EXPECT_EQ(preview.verdict, Verdict::kOverQuota);
  EXPECT_EQ(fake::Parse(preview.pod)["spec"], fake::Parse(R"({"runtimeClassName": "vm", "overhead": {"cpu": "1"},
      "nodeSelector": {"vm": "yes"}, "tolerations": [{"key": "vm"}], "containers": [
      {"name": "a", "resources": {"requests": {"cpu": "2"}}},
      {"name": "b", "resources": {"limits": {"cpu": "3"}, "requests": {"cpu": "3"}}}]})"));
}

TEST_F(PreviewerTest, EqualPodsShareADryRunUntilTheDefaultsChange) {
  EXPECT_EQ(Ask(kBarePod).pod, Ask(kBarePod).pod);
  EXPECT_EQ(server_.writes.size(), 1U);
  EXPECT_TRUE(server_.store.Keys("pods").empty());
  server_.store.Erase("limitranges/l");
  server_.Flush();
  loop_.Drain();
  EXPECT_THAT(changes_, ElementsAre("default"));
  EXPECT_FALSE(Ask(kBarePod).pod.contains("requests"));
  EXPECT_EQ(server_.writes.size(), 2U);
}

TEST(Verdict, OnlyAFaultOfThePodItselfIsFinal) {
  EXPECT_EQ(VerdictOf(fake::Refusal(400, "BadRequest", "strict decoding error")), Verdict::kInvalid);
  EXPECT_EQ(VerdictOf(fake::Refusal(403, "Forbidden", "serviceaccount not found")), Verdict::kForbidden);
  EXPECT_EQ(VerdictOf(fake::Refusal(422, "Invalid", "ValidatingAdmissionPolicy 'p' denied")), Verdict::kForbidden);
}

}  // namespace
}  // namespace berth::stored_pod
