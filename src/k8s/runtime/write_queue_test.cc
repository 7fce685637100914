#include "k8s/runtime/write_queue.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "k8s/client/fake.h"
#include "k8s/runtime/events.h"

namespace berth::live {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;

class WriteQueueTest : public ::testing::Test {
 protected:
  Task<> Deliver(Lane lane, kube::Request request) {
    const kube::Reply reply = co_await writes_.Deliver(lane, std::move(request));
    codes_.push_back(reply.code);
  }

  void Send(Lane lane, std::string_view ns, int count = 1) {
    for (int i = 0; i < count; ++i) {
      tasks_.Start(
          Deliver(lane, {.method = kube::Method::kPost, .path = fmt::format("/api/v1/namespaces/{}/pods", ns)}));
    }
    loop_.Drain();
  }

  size_t InFlight(std::string_view ns) { return transport_.Open(fmt::format("/namespaces/{}/", ns)).size(); }

  void AnswerOldest(int code = 200) {
    transport_.Open().at(0)->Answer(code);
    loop_.Drain();
  }

  kube::FakeLoop loop_;
  kube::FakeTransport transport_{loop_};
  WriteQueue writes_{loop_, transport_};
  std::vector<int> codes_;
  TaskSet tasks_;
};

TEST_F(WriteQueueTest, ANamespaceWhoseRequestsHangLeavesOthersASlot) {
  Send(Lane::kUrgent, "big", 1000);
  Send(Lane::kBackground, "big", 1000);
  EXPECT_EQ(InFlight("big"), WriteQueue::kUrgentSlots);
  Send(Lane::kUrgent, "small");
  Send(Lane::kBackground, "quiet");
  EXPECT_EQ(InFlight("small"), 1);
  EXPECT_EQ(InFlight("quiet"), 1);
}

TEST_F(WriteQueueTest, BusyNamespacesComeToEqualShares) {
  Send(Lane::kUrgent, "a", 1000);
  Send(Lane::kUrgent, "b", 1000);
  for (size_t i = 0; i < WriteQueue::kUrgentSlots; ++i) AnswerOldest();
  EXPECT_EQ(InFlight("a"), WriteQueue::kUrgentSlots / 2);
  EXPECT_EQ(InFlight("b"), WriteQueue::kUrgentSlots / 2);
}

TEST_F(WriteQueueTest, ManyNamespacesStayWithinTheBoundAndTakeTurns) {
  for (int i = 0; i < 100; ++i) Send(Lane::kUrgent, fmt::format("n{}", i), i < 32 ? 1 : 5);
  EXPECT_EQ(transport_.Open().size(), WriteQueue::kUrgentSlots + kSpareSlots);
  for (int i = 0; i < 68; ++i) AnswerOldest();
  EXPECT_EQ(InFlight("n99"), 1);
}

TEST_F(WriteQueueTest, NewWorkWaitsForItsOwnFlowAlone) {
  std::vector<std::string> begun;
  Send(Lane::kUrgent, "a", WriteQueue::kUrgentSlots + 1);
  for (const std::string& flow : {WriteQueue::FlowOf("a"), WriteQueue::FlowOf("a", "part"), WriteQueue::FlowOf("b")}) {
    writes_.Begin(flow, [&begun, flow] { begun.push_back(flow); });
  }
  AnswerOldest();
  EXPECT_THAT(begun, ElementsAre("a/part", "b/"));
  AnswerOldest();
  EXPECT_THAT(begun, ElementsAre("a/part", "b/", "a/"));
}

TEST_F(WriteQueueTest, TheBackgroundGainsASlotWhileUrgentWorkLasts) {
  Send(Lane::kUrgent, "a");
  Send(Lane::kBackground, "a", 20);
  EXPECT_EQ(InFlight("a"), 1);
  loop_.Advance(WriteQueue::kPatience);
  EXPECT_EQ(InFlight("a"), 2);
  AnswerOldest();
  EXPECT_EQ(InFlight("a"), WriteQueue::kBackgroundSlots);
}

TEST_F(WriteQueueTest, RepeatsAfterAPauseUntilTheServerDecides) {
  Send(Lane::kUrgent, "a");
  AnswerOldest(503);
  EXPECT_EQ(InFlight("a"), 0);
  loop_.Advance(1s);
  AnswerOldest(403);
  EXPECT_THAT(codes_, ElementsAre(403));
}

TEST_F(WriteQueueTest, EventsOfOneNamespaceDoNotWaitForAnothers) {
  Events events(loop_, writes_);
  for (int i = 0; i < 1000; ++i) events.Add({.about = {.ns = "big", .name = "p"}});
  events.Add({.about = {.ns = "small", .name = "p"}});
  loop_.Drain();
  EXPECT_EQ(InFlight("small"), 1);
  while (!events.idle()) AnswerOldest();
  EXPECT_EQ(transport_.calls().size(), 1001);
}

}  // namespace
}  // namespace berth::live
