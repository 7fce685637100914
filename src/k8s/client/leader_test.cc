#include "k8s/client/leader.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <random>

#include "k8s/client/fake.h"

namespace berth::kube {
namespace {

using namespace std::chrono_literals;

// One Lease, guarded by its resourceVersion.
struct LeaseStore {
  nlohmann::json lease;
  int version = 0;

  void Store(nlohmann::json changed) {
    lease = std::move(changed);
    lease["metadata"]["resourceVersion"] = std::to_string(++version);
  }

  Reply Apply(const Request& request) {
    if (request.method != Method::kPost && lease.is_null()) return Reply::FromHttp(404, "");
    if (request.method == Method::kGet) return Reply::FromHttp(200, lease.dump());
    nlohmann::json sent = nlohmann::json::parse(request.body);
    const bool fits = request.method == Method::kPost ? lease.is_null() : sent["metadata"] == lease["metadata"];
    if (!fits) return Reply::FromHttp(409, "");
    Store(std::move(sent));
    return Reply::FromHttp(200, lease.dump());
  }
};

struct Candidate {
  enum class Link : uint8_t { kUp, kDown, kRepliesLost };

  Candidate(FakeLoop& loop, LeaseStore& store, std::string name)
      : transport(loop),
        elector(loop, transport, {.ns = "ns", .name = "berth", .identity = std::move(name)},
                {.started = [this] { ++starts; }, .lost = [this](const std::string& why) { lost += why; }}) {
    transport.Serve([this, &store](FakeTransport::Call& call) {
      if (link == Link::kDown) return;
      Reply reply = store.Apply(call.request);
      if (link == Link::kUp) call.Finish(std::move(reply));
    });
    loop.Drain();
  }

  Link link = Link::kUp;
  int starts = 0;
  std::string lost;
  FakeTransport transport;
  LeaderElector elector;
};

class LeaderTest : public testing::Test {
 protected:
  FakeLoop loop_;
  LeaseStore store_;
  Candidate a_{loop_, store_, "a"};
  Candidate b_{loop_, store_, "b"};
};

TEST_F(LeaderTest, TheFirstLeadsAndRenews) {
  loop_.Advance(60s);
  EXPECT_TRUE(a_.elector.leading());
  EXPECT_EQ(a_.starts, 1);
  EXPECT_EQ(b_.starts, 0);
  EXPECT_EQ(store_.lease["spec"], nlohmann::json::parse(R"({
      "holderIdentity": "a", "leaseDurationSeconds": 15, "leaseTransitions": 0,
      "acquireTime": "2030-01-01T00:00:00.000000Z", "renewTime": "2030-01-01T00:01:00.000000Z"})"));
}

TEST_F(LeaderTest, ACutOffLeaderStopsBeforeAnotherStarts) {
  a_.link = Candidate::Link::kDown;
  loop_.Advance(9999ms);
  EXPECT_TRUE(a_.elector.leading());
  loop_.Advance(1ms);
  EXPECT_THAT(a_.lost, testing::StartsWith("lost lease ns/berth: it was not renewed within 10s"));
  loop_.Advance(4999ms);
  EXPECT_FALSE(b_.elector.leading());
  loop_.Advance(1ms);
  EXPECT_TRUE(b_.elector.leading());
  EXPECT_EQ(store_.lease["spec"]["leaseTransitions"], 1);
  EXPECT_THAT(a_.transport.Open(), testing::IsEmpty());
}

TEST_F(LeaderTest, APausedLeaderKnowsAtOnceAndALateReplyDoesNotReviveIt) {
  a_.link = Candidate::Link::kDown;
  loop_.Advance(2s);
  loop_.Pause(9s);
  EXPECT_FALSE(a_.elector.leading());
  FakeTransport::Call& renewal = a_.transport.calls().back();
  renewal.Finish(store_.Apply(renewal.request));
  EXPECT_FALSE(a_.elector.leading());
  EXPECT_NE(a_.lost, "");
}

TEST_F(LeaderTest, SurvivesALostReplyAnEditAndADeletion) {
  a_.link = Candidate::Link::kRepliesLost;
  loop_.Advance(3s);
  a_.link = Candidate::Link::kUp;
  loop_.Advance(20s);
  store_.lease["metadata"]["labels"]["team"] = "x";
  store_.Store(store_.lease);
  loop_.Advance(20s);
  EXPECT_EQ(store_.lease["metadata"]["labels"]["team"], "x");
  store_.lease = nullptr;
  loop_.Advance(20s);
  EXPECT_TRUE(a_.elector.leading());
  EXPECT_EQ(b_.starts, 0);
}

TEST_F(LeaderTest, StopsAsSoonAsItSeesAnotherHolder) {
  store_.lease["spec"]["holderIdentity"] = "intruder";
  store_.Store(store_.lease);
  loop_.Advance(2s);
  EXPECT_EQ(a_.lost, "lost lease ns/berth: it is now held by intruder");
}

TEST_F(LeaderTest, ReleasingHandsOverWithoutTheWait) {
  int done = 0;
  a_.elector.Release([&] { ++done; });
  EXPECT_FALSE(a_.elector.leading());
  loop_.Advance(2s);
  EXPECT_EQ(done, 1);
  EXPECT_TRUE(b_.elector.leading());

  b_.link = Candidate::Link::kDown;
  b_.elector.Release([&] { ++done; });
  loop_.Advance(2s);
  EXPECT_EQ(done, 2);
  EXPECT_EQ(a_.lost + b_.lost, "");
}

TEST_F(LeaderTest, AFollowerReleasesNothing) {
  bool done = false;
  b_.elector.Release([&] { done = true; });
  loop_.Drain();
  EXPECT_TRUE(done);
  EXPECT_EQ(store_.version, 1);
}

TEST(Leaders, NeverOverlap) {
  int starts = 0;
  for (unsigned seed = 0; seed < 10; ++seed) {
    std::mt19937 random(seed);
    FakeLoop loop;
    LeaseStore store;
    std::array<std::optional<Candidate>, 3> candidates;
    for (int step = 0; step < 600; ++step) {
      std::optional<Candidate>& one = candidates.at(random() % 3);
      if (!one || !one->lost.empty()) {
        starts += one ? one->starts : 0;
        one.emplace(loop, store, std::to_string(step));
      }
      if (random() % 4 == 0) one->link = static_cast<Candidate::Link>(random() % 3);
      if (random() % 100 == 0) loop.Pause(Duration(random() % 20'000));
      loop.Advance(Duration(random() % 1000));
      ASSERT_LE(std::ranges::count_if(candidates, [](const auto& each) { return each && each->elector.leading(); }), 1)
          << "seed " << seed << ", step " << step;
    }
  }
  EXPECT_GT(starts, 10);
}

}  // namespace
}  // namespace berth::kube
