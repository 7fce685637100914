#include <gmock/gmock.h>

#include "core/test_ledger.h"

namespace berth::core::testing {
namespace {

using ::testing::ElementsAre;

class Accounts : public LedgerTest {
 protected:
  Accounts() {
    AddNode("n", 8);
    AddQueue("a");
  }
};

TEST_F(Accounts, APodCountsOnItsNodeInItsGangAndUpTheTree) {
  const Gang& gang = Running("g", "a", {2, 3}, "n");
  EXPECT_EQ(FreeOn("n"), 3);
  EXPECT_EQ(UsageOf("root").used[gpu_].Value(), 5);
  EXPECT_TRUE(gang.whole());

  ledger_.RemovePod(FirstOf(gang));
  EXPECT_EQ(FreeOn("n"), 5);
  EXPECT_EQ(UsageOf("a").used[gpu_].Value(), 3);
  EXPECT_FALSE(gang.whole());
}

TEST_F(Accounts, ATerminatingPodKeepsItsGpusAndLeavesItsGang) {
  const Gang& gang = Running("g", "a", {2}, "n");
  ledger_.ChangeState(FirstOf(gang), State::kTerminating);
  EXPECT_EQ(FreeOn("n"), 6);
  EXPECT_EQ(UsageOf("a").used[gpu_].Value(), 0);
  EXPECT_EQ(UsageOf("a").leaving[gpu_].Value(), 2);
  EXPECT_EQ(gang.live, 0);
  EXPECT_TRUE(ledger_.RunningIn(*gang.queue).empty());
}

TEST_F(Accounts, ALostPodIsChargedToNoQueue) {
  Pod& pod = FirstOf(Running("g", "a", {2}, "n"));
  Assignment lost = ledger_.RemovePod(pod);
  lost.state = State::kTerminating;
  lost.lost = true;
  ledger_.AssumePod(pod, std::move(lost));
  EXPECT_EQ(FreeOn("n"), 6);
  EXPECT_EQ(UsageOf("a").leaving[gpu_].Value(), 0);
}

TEST_F(Accounts, AnOuterTrialUndoesWhatAnInnerOneKept) {
  const Gang& old = Running("old", "a", {8}, "n");
  const Gang& next = Waiting("next", "a", {3});
  {
    const Trial outer(ledger_);
    ledger_.RemovePod(FirstOf(old));
    {
      Trial inner(ledger_);
      ledger_.AssumePod(FirstOf(next), {.node = &ledger_.NodeNamed("n"), .state = State::kAssumed});
      inner.Keep();
    }
    EXPECT_EQ(FreeOn("n"), 5);
  }
  EXPECT_EQ(FreeOn("n"), 0);
  EXPECT_THAT(NodesOf(old), ElementsAre("n"));
  EXPECT_THAT(NodesOf(next), ElementsAre(""));
}

TEST_F(Accounts, AnAdmittedGangIsPromisedWhatItsPodsDoNotUseYet) {
  Gang& gang = Running("g", "a", {2}, "n");
  gang.min_resources = {{.key = gpu_, .value = Quantity::Units(6)}};
  ledger_.SetAdmitted(gang, true);
  EXPECT_EQ(UsageOf("a").promised[gpu_].Value(), 4);
  ledger_.RemovePod(FirstOf(gang));
  EXPECT_EQ(UsageOf("a").promised[gpu_].Value(), 6);
  ledger_.SetAdmitted(gang, false);
  EXPECT_EQ(UsageOf("a").promised[gpu_].Value(), 0);
}

TEST_F(Accounts, ACordonedNodeCountsOnlyForWhatIsInUse) {
  Running("g", "a", {2}, "n");
  api::Node node = MakeNode("n", 64, 8);
  node.unschedulable = true;
  ledger_.PutNode(std::move(node));
  Settle();
  EXPECT_EQ(ledger_.queues().Capacity(gpu_), Quantity::Units(2));
}

}  // namespace
}  // namespace berth::core::testing
