#include "k8s/runtime/waiting.h"

#include <gmock/gmock.h>

#include "k8s/client/fake.h"

namespace berth::live {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class WaitingTest : public ::testing::Test {
 protected:
  // Fails if its name begins with "bad".
  Attempt Work(std::string name, Duration span) {
    co_await Sleep(&loop_, span);
    ended_.push_back(name);
    if (name.starts_with("bad")) co_return Fail(name);
    co_return Result<>();
  }

  Task<> Keep(Attempt attempt) {
    const Result<> result = co_await attempt;
    results_.push_back(result ? "ok" : result.error().message);
  }

  kube::FakeLoop loop_;
  Turns turns_{loop_};
  std::vector<std::string> ended_;
  std::vector<std::string> results_;
  TaskSet tasks_;
};

TEST_F(WaitingTest, AttemptsRunSideBySideToTheirEndsDespiteAFailure) {
  std::vector<Attempt> attempts;
  attempts.push_back(Work("slow", 3s));
  attempts.push_back(Work("bad", 1s));
  tasks_.Start(Keep(AllOrError(&loop_, std::move(attempts))));
  loop_.Advance(2s);
  EXPECT_THAT(results_, IsEmpty());
  loop_.Advance(1s);
  EXPECT_THAT(ended_, ElementsAre("bad", "slow"));
  EXPECT_THAT(results_, ElementsAre("bad"));
}

TEST_F(WaitingTest, OneKeysAttemptsKeepTheirOrderAndHoldUpNoOtherKey) {
  tasks_.Start(Keep(turns_.Take("a", Work("bad first", 3s))));
  tasks_.Start(Keep(turns_.Take("a", Work("second", 1s))));
  tasks_.Start(Keep(turns_.Take("b", Work("other", 2s))));
  loop_.Advance(4s);
  EXPECT_THAT(ended_, ElementsAre("other", "bad first", "second"));
  EXPECT_TRUE(tasks_.empty());
}

TEST_F(WaitingTest, ATaskEndsWithItsSet) {
  {
    TaskSet doomed;
    doomed.Start(Keep(Work("never", 1s)));
  }
  loop_.Advance(2s);
  EXPECT_THAT(ended_, IsEmpty());
}

}  // namespace
}  // namespace berth::live
