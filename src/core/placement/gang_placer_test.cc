#include "core/placement/gang_placer.h"

#include <gmock/gmock.h>

#include "core/test_ledger.h"

namespace berth::core::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

class GangPlacer : public LedgerTest {
 protected:
  GangPlacer() {
    AddNode("big", 8);
    AddNode("small", 4);
    AddQueue("a");
  }

  // Nothing if the gang is placed.
  std::optional<Refusal::Kind> Place(Gang& gang) {
    const Result<Unit, Refusal> placed = PlaceMinimum(ledger_, gang, terms_);
    return placed ? std::nullopt : std::optional(placed.error().kind);
  }

  Terms terms_{.explain = true, .search_budget = 10'000};
};

TEST_F(GangPlacer, BestFitKeepsTheLargerNodeWhole) {
  Gang& gang = Waiting("g", "a", {2, 2});
  EXPECT_EQ(Place(gang), std::nullopt);
  EXPECT_THAT(NodesOf(gang), Each("small"));
}

TEST_F(GangPlacer, AGangThatDoesNotFitTakesNothing) {
  Gang& gang = Waiting("g", "a", {6, 6});
  EXPECT_NE(Place(gang), std::nullopt);
  EXPECT_THAT(NodesOf(gang), Each(""));
  EXPECT_EQ(FreeOn("big"), 8);
}

TEST_F(GangPlacer, UnlikePodsAreRearrangedUntilTheyFit) {
  // Best fit puts a 3 on the small node, and the last 2 then fits nowhere.
  Gang& gang = Waiting("g", "a", {3, 3, 2, 2, 2});
  EXPECT_EQ(Place(gang), std::nullopt);
  EXPECT_THAT(NodesOf(gang), UnorderedElementsAre("big", "big", "big", "small", "small"));
  EXPECT_EQ(FreeOn("small"), 0);
}

TEST_F(GangPlacer, OnlyTheMinimumIsPlacedAndElasticMembersFollow) {
  Gang& gang = Waiting("g", "a", {4, 4});
  gang.spec.min_member = 1;
  EXPECT_EQ(Place(gang), std::nullopt);
  EXPECT_THAT(NodesOf(gang), ElementsAre("small", ""));
  EXPECT_TRUE(AssumeElastic(PlainPlacer(ledger_, terms_), {*gang.members.rbegin()}));
  EXPECT_THAT(NodesOf(gang), ElementsAre("small", "big"));
}

TEST_F(GangPlacer, ACeilingRefusesWhatTheNodesWouldTake) {
  AddQueue("capped", {.capability = 3});
  Gang& gang = Waiting("g", "capped", {2, 2});
  EXPECT_EQ(Place(gang), Refusal::Kind::kQuota);
  terms_.quota = Terms::Quota::kIgnored;
  EXPECT_EQ(Place(gang), std::nullopt);
}

TEST_F(GangPlacer, PodsKeepOffWhatIsReserved) {
  ReservedRoom reserved;
  reserved.nodes[ledger_.NodeNamed("small").id].requests.at(gpu_) = Quantity::Units(4);
  terms_.reserved = &reserved;
  Gang& gang = Waiting("g", "a", {2});
  EXPECT_EQ(Place(gang), std::nullopt);
  EXPECT_THAT(NodesOf(gang), ElementsAre("big"));
}

}  // namespace
}  // namespace berth::core::testing
