#include "k8s/runtime/authorizer.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <thread>

namespace berth::live {
namespace {

using std::chrono::seconds;

// The token "good" is of a user who is allowed, and "plain" of one who is not.
class AuthorizerTest : public testing::Test {
 protected:
  kube::Reply Answer(const kube::Request& request) {
    ++calls_;
    if (gate_.valid()) gate_.wait();
    if (broken_) return *broken_;
    const bool good = request.body.contains("good");
    if (request.path.ends_with("subjectaccessreviews")) {
      return kube::Reply::FromHttp(201, good ? R"({"status":{"allowed":true}})" : R"({"status":{}})");
    }
    if (!good && !request.body.contains("plain")) return kube::Reply::FromHttp(201, R"({"status":{}})");
    return kube::Reply::FromHttp(201, good && !revoked_
                                          ? R"({"status":{"authenticated":true,"user":{"groups":["good"]}}})"
                                          : R"({"status":{"authenticated":true,"user":{}}})");
  }

  int Status(const std::string& token, int second) {
    const std::optional<Denial> denial =
        authorizer_.Check("Bearer " + token, Authorizer::Clock::time_point(seconds(second)));
    return denial ? denial->status : 200;
  }

  std::atomic<int> calls_ = 0;
  bool revoked_ = false;
  std::optional<kube::Reply> broken_;
  std::shared_future<void> gate_;
  Authorizer authorizer_{[this](const kube::Request& request) { return Answer(request); }, "/metrics", seconds(120)};
};

TEST_F(AuthorizerTest, AnAnswerIsReusedUntilItExpires) {
  EXPECT_EQ(Status("", 0), 401);
  for (const int second : {0, 4}) {
    EXPECT_EQ(Status("good", second), 200);
    EXPECT_EQ(Status("plain", second), 403);
    EXPECT_EQ(Status("wrong", second), 401);
    EXPECT_EQ(calls_, 5);
  }
  EXPECT_EQ(Status("plain", 5), 403);
  EXPECT_EQ(calls_, 7);
  revoked_ = true;
  EXPECT_EQ(Status("good", 119), 200);
  EXPECT_EQ(Status("good", 120), 403);
}

TEST_F(AuthorizerTest, AFailedReviewRefusesAndIsNotRemembered) {
  for (const kube::Reply& reply : {kube::Reply::Lost("timeout"), kube::Reply::FromHttp(201, "{"),
                                   kube::Reply::FromHttp(201, R"({"status":{"authenticated":"yes"}})")}) {
    broken_ = reply;
    EXPECT_EQ(Status("good", 0), 503);
  }
  broken_.reset();
  EXPECT_EQ(Status("good", 0), 200);
}

TEST_F(AuthorizerTest, ManyWrongTokensCostFewReviewsAndLockNoScraperOut) {
  EXPECT_EQ(Status("good", 0), 200);
  calls_ = 0;
  for (int i = 0; i < 12'000; ++i) EXPECT_NE(Status(std::to_string(i), 1 + (i / 100)), 200);
  EXPECT_EQ(calls_, 120 * Authorizer::kMostReviewsPerSecond);
  EXPECT_EQ(Status("plain", 120), 429);
  EXPECT_EQ(Status("good", 120), 200);
}

TEST_F(AuthorizerTest, ASlowApiServerHoldsOnlySomeThreads) {
  EXPECT_EQ(Status("good", 0), 200);
  std::promise<void> opener;
  gate_ = opener.get_future().share();
  std::atomic<int> turned_away = 0;
  std::vector<std::jthread> callers;
  callers.reserve(8);
  for (int i = 0; i < 8; ++i)
    callers.emplace_back([&, i] { turned_away += Status(std::to_string(i), 1) == 429 ? 1 : 0; });
  while (turned_away < 5) std::this_thread::yield();
  EXPECT_EQ(Status("good", 1), 200);
  opener.set_value();
  callers.clear();
  EXPECT_EQ(turned_away, 5);
}

}  // namespace
}  // namespace berth::live
