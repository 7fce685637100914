#include "core/eviction/planner.h"

#include <gmock/gmock.h>

#include "core/test_ledger.h"

namespace berth::core::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Optional;
using ::testing::SizeIs;
using ::testing::UnorderedElementsAre;

// Two queues that each deserve half of one node's 4 GPUs.
class Evictions : public LedgerTest {
 protected:
  Evictions() {
    AddNode("n", 4);
    AddQueue("a", {.deserved = 2});
    AddQueue("b", {.deserved = 2});
  }

  // Nothing if there is no plan. The plan is undone.
  std::optional<std::vector<std::string>> VictimsFor(Gang& gang, const Grounds& grounds = {.reclaim = true}) {
    ledger_.queues().SettleShares();
    Planner planner(ledger_, budgets_, {.search_budget = 10'000}, kNow);
    const Trial trial(ledger_);
    const std::optional<RoomPlan> plan = planner.MakeRoom(gang, {.grounds = grounds});
    if (!plan) return std::nullopt;
    std::vector<std::string> names;
    for (const Victim& victim : plan->victims) names.push_back(victim.pod->name());
    return names;
  }

  // Four pods of queue a, each of which may go alone.
  Gang& Borrower() {
    Gang& gang = Running("loan", "a", {1, 1, 1, 1}, "n");
    gang.spec.min_member = 1;
    return gang;
  }

  Budgets budgets_;
};

TEST_F(Evictions, ReclaimTakesNoMoreThanTheGangNeeds) {
  Borrower();
  EXPECT_THAT(VictimsFor(Waiting("owner", "b", {1})), Optional(SizeIs(1)));
}

TEST_F(Evictions, AGangThatWouldBorrowReclaimsNothing) {
  Borrower();
  EXPECT_EQ(VictimsFor(Waiting("greedy", "b", {3})), std::nullopt);
}

TEST_F(Evictions, AGangThatWouldFallBelowItsMinimumGoesWhole) {
  Running("loan", "a", {2, 2}, "n");
  EXPECT_THAT(VictimsFor(Waiting("owner", "b", {1})), Optional(UnorderedElementsAre("loan-0", "loan-1")));
}

TEST_F(Evictions, PreemptionTakesOnlyLowerPriorities) {
  Running("low", "a", {2}, "n").priority = 1;
  Running("equal", "a", {2}, "n").priority = 5;
  Gang& small = Waiting("small", "a", {2});
  Gang& large = Waiting("large", "a", {4});
  small.priority = large.priority = 5;
  EXPECT_THAT(VictimsFor(small, {.preempt = true}), Optional(ElementsAre("low-0")));
  EXPECT_EQ(VictimsFor(large, {.preempt = true}), std::nullopt);
}

TEST_F(Evictions, PodsThatAreLeavingAnywaySpareTheRest) {
  ledger_.ChangeState(FirstOf(Borrower()), State::kTerminating);
  EXPECT_THAT(VictimsFor(Waiting("owner", "b", {1})), Optional(IsEmpty()));
}

TEST_F(Evictions, AStatedShareDoesNotWaitOutAnothersLongGracePeriod) {
  Pod& slow = FirstOf(Borrower());
  slow.slow_to_stop = true;
  ledger_.ChangeState(slow, State::kTerminating);
  EXPECT_THAT(VictimsFor(Waiting("owner", "b", {1}), {.reclaim = true, .entitled = {gpu_}}), Optional(SizeIs(1)));
}

TEST_F(Evictions, AProtectedBorrowerIsTheLastChoice) {
  FirstOf(Running("protected", "a", {3}, "n")).traits.preemptable = false;
  Running("plain", "a", {1}, "n");
  EXPECT_THAT(VictimsFor(Waiting("owner", "b", {1}), {.reclaim = true, .entitled = {gpu_}}),
              Optional(ElementsAre("plain-0")));
}

TEST_F(Evictions, OnlyAStatedShareOverridesABudget) {
  Borrower();
  budgets_.Put({.meta = MetaNamed("none-may-go", "default"), .selector = api::LabelSelector(), .max_unavailable = "0"});
  Gang& owner = Waiting("owner", "b", {2});
  EXPECT_EQ(VictimsFor(owner), std::nullopt);
  EXPECT_THAT(VictimsFor(owner, {.reclaim = true, .entitled = {gpu_}}), Optional(SizeIs(2)));
}

TEST_F(Evictions, OneProtectedMemberDoesNotKeepAWholeGangAboveTheShare) {
  FirstOf(Running("loan", "a", {1, 1, 1, 1}, "n")).traits.cooldown = std::chrono::hours(24);
  Gang& owner = Waiting("owner", "b", {1});
  EXPECT_EQ(VictimsFor(owner), std::nullopt);
  EXPECT_THAT(VictimsFor(owner, {.reclaim = true, .entitled = {gpu_}}), Optional(SizeIs(4)));
}

TEST_F(Evictions, AnAdoptedPodKeepsItsProtection) {
  Pod& pod = FirstOf(Running("old", "a", {4}, "n"));
  pod.traits.preemptable = false;
  pod.adopted = true;
  EXPECT_EQ(VictimsFor(Waiting("owner", "b", {1}), {.reclaim = true, .entitled = {gpu_}}), std::nullopt);
}

TEST_F(Evictions, PullingBackStopsAtTheShare) {
  const Gang& gang = Borrower();
  ledger_.queues().SettleShares();
  Planner planner(ledger_, budgets_, {}, kNow);
  EXPECT_TRUE(planner.PullBack(*gang.queue, gpu_, std::nullopt));
  EXPECT_EQ(gang.live, 2);
}

}  // namespace
}  // namespace berth::core::testing
