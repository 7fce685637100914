#include "k8s/runtime/reconciler.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "k8s/client/fake.h"
#include "k8s/runtime/waiting.h"

namespace berth::live {
namespace {

using namespace std::chrono_literals;

class ReconcilerTest : public ::testing::Test {
 protected:
  Task<Revisit> Pass(std::string key) {
    passes_.push_back(key);
    loop_.Pause(work_);
    if (wait_ > 0s) co_await Sleep(&loop_, wait_);
    co_return outcome_;
  }

  void TouchMany(int count) {
    for (int i = 0; i < count; ++i) reconciler_.Touch(fmt::format("big/{}", i));
  }

  kube::FakeLoop loop_;
  bool ready_ = true;
  Duration work_{};
  Duration wait_{};
  Revisit outcome_;
  std::vector<std::string> passes_;
  Reconciler reconciler_{loop_,
                         {.subject = "Thing",
                          .ready = [this] { return ready_; },
                          .pass = [this](std::string key) { return Pass(std::move(key)); },
                          .most_at_once = 2}};
};

TEST_F(ReconcilerTest, MergesWhatComesDuringAPassIntoOneMore) {
  wait_ = 1s;
  reconciler_.Touch("a/x");
  loop_.Drain();
  for (int i = 0; i < 3; ++i) reconciler_.Touch("a/x");
  loop_.Drain();
  EXPECT_EQ(passes_.size(), 1);
  loop_.Advance(10s);
  EXPECT_EQ(passes_.size(), 2);
  EXPECT_TRUE(reconciler_.idle());
}

TEST_F(ReconcilerTest, WaitsUntilReadyAndRevisitsWhenAsked) {
  ready_ = false;
  outcome_ = 5s;
  reconciler_.Touch("a/x");
  loop_.Drain();
  EXPECT_EQ(passes_.size(), 0);
  ready_ = true;
  reconciler_.Resume();
  loop_.Advance(6s);
  EXPECT_EQ(passes_.size(), 2);
  reconciler_.Stop();
  loop_.Advance(1min);
  EXPECT_EQ(passes_.size(), 2);
}

TEST_F(ReconcilerTest, PausesLongerAfterEachFailure) {
  outcome_ = Fail("no");
  reconciler_.Touch("a/x");
  loop_.Advance(1499ms);
  EXPECT_EQ(passes_.size(), 4) << "at 0, 100, 300 and 700 ms";
}

TEST_F(ReconcilerTest, ANamespaceWithManySlowPassesHoldsUpNoOther) {
  wait_ = 1min;
  TouchMany(100);
  loop_.Drain();
  reconciler_.Touch("small/x");
  loop_.Drain();
  EXPECT_THAT(passes_, ::testing::ElementsAre("big/0", "big/1", "small/x"));
}

TEST_F(ReconcilerTest, PassesThatNeverWaitLetTheLoopRun) {
  work_ = 5ms;
  TouchMany(100);
  size_t passes_before = 0;
  const kube::Handle other = loop_.Post([&] { passes_before = passes_.size(); });
  loop_.Advance(10s);
  EXPECT_EQ(passes_before, 2);
  EXPECT_EQ(passes_.size(), 100);
}

}  // namespace
}  // namespace berth::live
