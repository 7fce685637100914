#include "agent/rpc/rpc.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <optional>
#include <thread>
#include <vector>

#include "agent/rpc/mailbox.h"

namespace berth::rpc {
namespace {

using testing::HasSubstr;

class RpcTest : public testing::Test {
 protected:
  ~RpcTest() override { std::filesystem::remove_all(folder_); }

  // The reply, or "error: " and why there is none.
  std::string Exchange(const std::string& method, const std::string& request) {
    std::optional<std::string> answer;
    const kube::Handle asking =
        Ask(loop_, socket_, method, request, std::chrono::minutes(1),
            [&](const Result<std::string>& reply) { answer = reply ? *reply : "error: " + reply.error().message; });
    loop_.RunUntil([&] { return answer.has_value(); });
    return *answer;
  }

  kube::EventLoop loop_;
  std::filesystem::path folder_ = "/tmp/berth-rpc-" + std::to_string(getpid());
  std::filesystem::path socket_ = folder_ / "s";
};

TEST_F(RpcTest, AnswersAndRefusesUntilTheServerGoes) {
  EXPECT_THAT(Exchange("/t.T/Echo", "early"), HasSubstr("error: " + socket_.native()));
  auto server = Server::Listen(loop_, socket_,
                               {{"/t.T/Echo", [](const auto& request, const auto& call) { call->Reply(request); }},
                                {"/t.T/No", [](const auto&, const auto& call) { call->Refuse("not today"); }}});
  ASSERT_TRUE(server);
  EXPECT_EQ(Exchange("/t.T/Echo", "hello"), "hello");
  EXPECT_EQ(Exchange("/t.T/Echo", ""), "");
  EXPECT_THAT(Exchange("/t.T/No", ""), HasSubstr("not today"));
  EXPECT_THAT(Exchange("/t.T/Other", ""), HasSubstr("no such method"));
  server->reset();
  EXPECT_FALSE(std::filesystem::exists(socket_));
}

TEST_F(RpcTest, AnOpenCallOutlivesItsServer) {
  std::shared_ptr<Call> kept;
  auto server = Server::Listen(loop_, socket_, {{"/t.T/Wait", [&](const auto&, const auto& call) { kept = call; }}});
  bool failed = false;
  const kube::Handle asking = Ask(loop_, socket_, "/t.T/Wait", "", std::chrono::minutes(1),
                                  [&](const Result<std::string>& reply) { failed = !reply; });
  loop_.RunUntil([&] { return kept != nullptr; });
  EXPECT_FALSE(kept->closed());
  server->reset();
  loop_.RunUntil([&] { return failed; });
  EXPECT_TRUE(kept->closed());
  kept->Reply("too late");
}

TEST_F(RpcTest, ServesManyCallersAtOnceWhileSomeGiveUp) {
  constexpr int kCallers = 24;
  std::vector<std::shared_ptr<Call>> kept;
  int closed = 0;
  const Method keep = [&](const auto&, const auto& call) {
    kept.push_back(call);
    call->OnClosed([&] { ++closed; });
  };
  const auto server = Server::Listen(loop_, socket_, {{"/t.T/Wait", keep}});
  std::vector<kube::Handle> asking;
  asking.reserve(kCallers);
  int answered = 0;
  for (int i = 0; i < kCallers; ++i) {
    asking.push_back(Ask(loop_, socket_, "/t.T/Wait", "", std::chrono::minutes(1),
                         [&](const Result<std::string>& reply) { answered += reply.value_or("") == "done" ? 1 : 0; }));
  }
  loop_.RunUntil([&] { return kept.size() == kCallers; });
  for (int i = 0; i < kCallers; i += 2) asking[i].Cancel();
  for (const auto& call : kept) call->Reply("done");
  loop_.RunUntil([&] { return closed == kCallers && answered == kCallers / 2; });
  for (const auto& call : kept) EXPECT_TRUE(call->closed());
}

TEST_F(RpcTest, AMailboxKeepsTheOrderOfEachThread) {
  constexpr int kPosts = 500;
  Mailbox mailbox(loop_);
  std::vector<int> next(4);
  std::vector<std::jthread> threads;
  threads.reserve(next.size());
  for (int& expected : next) {
    threads.emplace_back([&] {
      for (int i = 0; i < kPosts; ++i) mailbox.Post([&expected, i] { EXPECT_EQ(expected++, i); });
    });
  }
  loop_.RunUntil([&] { return next == std::vector(next.size(), kPosts); });
}

TEST_F(RpcTest, APathFitsUpToTheLimit) {
  socket_ += std::string(kLongestSocketPath - socket_.native().size(), 'x');
  EXPECT_TRUE(Server::Listen(loop_, socket_, {}));
  socket_ += "x";
  EXPECT_THAT(Server::Listen(loop_, socket_, {}).error().message, HasSubstr("at most 107 bytes"));
}

}  // namespace
}  // namespace berth::rpc
