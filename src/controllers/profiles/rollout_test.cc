#include "controllers/profiles/rollout.h"

#include <gtest/gtest.h>

namespace berth::profiles {
namespace {

using std::chrono::minutes;
using Step = tuning::Turn::Step;

class RolloutTest : public testing::Test {
 protected:
  RolloutTest() {
    api::JsonParser parser;
    const char* text = R"({"metadata": {"name": "rt"},
                           "spec": {"cpu": {"reserved": "0", "isolated": "1"}, "nodeSelector": {"rt": ""}}})";
    catalogue_.Put(parser.Parse(text).value(), tuning::kProfileV2);
    const tuning::Report report{.profile = "rt",
                                .revision = catalogue_.profiles().at("rt").profile.value().revision,
                                .restart = tuning::Restart::kReboot,
                                .may_reboot = true,
                                .boot_id = "old"};
    for (const char* name : {"a", "b", "c"}) {
      nodes_[name] = {.ref = {.name = name}, .labels = {{"rt", ""}}, .ready = true, .boot_id = "old", .report = report};
    }
  }

  // Returns the name of the node that was taken, or "".
  std::string TakeNext() {
    const std::optional<Rollout::Call> next = rollout_.NextInLine(now_);
    if (!next) return "";
    Node& node = nodes_.at(next->node->ref.name);
    node.turn = next->turn;
    node.cordoned = next->turn.cordons();
    return node.ref.name;
  }

  std::optional<Step> AdvanceA(Duration later, const Occupancy& occupancy = {}) {
    Node& node = nodes_.at("a");
    node.turn = rollout_.Advance(node, occupancy, now_ += later);
    return node.turn ? std::optional(node.turn->step) : std::nullopt;
  }

  tuning::Catalogue catalogue_;
  StringMap<Node> nodes_;
  Settings settings_;
  Rollout rollout_{catalogue_, nodes_, settings_};
  Instant now_;
};

TEST_F(RolloutTest, TakesReadyNodesUpToTheLimit) {
  nodes_.at("a").ready = false;
  EXPECT_EQ(TakeNext(), "b");
  EXPECT_EQ(TakeNext(), "");
  settings_.max_unavailable = 2;
  EXPECT_EQ(TakeNext(), "c");
}

TEST_F(RolloutTest, ANodeThatCannotApplyStopsItsProfile) {
  nodes_.at("c").report->failure = "no kernel";
  EXPECT_EQ(TakeNext(), "");
}

TEST_F(RolloutTest, GangsAndDrainsHaveLimitsAndAFailureStopsAll) {
  const Occupancy busy{.gangs = {"ns/train"}, .pods = {{.ns = "ns", .name = "train-0"}}};
  TakeNext();
  EXPECT_EQ(AdvanceA(minutes(59), busy), Step::kWaitingForGangs);
  EXPECT_EQ(AdvanceA(minutes(1), busy), Step::kDraining);
  EXPECT_EQ(AdvanceA(minutes(29), busy), Step::kDraining);
  EXPECT_EQ(AdvanceA(minutes(1), busy), Step::kFailed);
  settings_.max_unavailable = 3;
  EXPECT_EQ(TakeNext(), "");
  EXPECT_EQ(AdvanceA(minutes(99)), Step::kFailed);
}

TEST_F(RolloutTest, ANodeIsBackOnlyOnceItsKubeletHasReportedFromTheNewBoot) {
  TakeNext();
  AdvanceA({});
  EXPECT_EQ(AdvanceA({}), Step::kRestarting);
  Node& node = nodes_.at("a");
  node.report->restart = tuning::Restart::kNone;
  node.report->boot_id = "new";
  EXPECT_EQ(AdvanceA(minutes(29)), Step::kRestarting);
  EXPECT_EQ(AdvanceA(minutes(1)), Step::kFailed);
  node.boot_id = "new";
  EXPECT_EQ(AdvanceA({}), std::nullopt);
}

TEST_F(RolloutTest, ANodeThatComesBackWithoutItsGpusStopsAll) {
  Node& node = nodes_.at("a");
  node.offers_gpus = true;
  TakeNext();
  AdvanceA({});
  AdvanceA({});
  node.offers_gpus = false;
  node.report->restart = tuning::Restart::kNone;
  node.boot_id = node.report->boot_id = "new";
  EXPECT_EQ(AdvanceA(minutes(29)), Step::kRestarting);
  EXPECT_EQ(AdvanceA(minutes(1)), Step::kFailed);
  EXPECT_EQ(TakeNext(), "");
  node.offers_gpus = true;
  EXPECT_EQ(AdvanceA({}), std::nullopt);
}

TEST_F(RolloutTest, NodesInMaintenanceGoFirstOrAlone) {
  nodes_.at("c").in_maintenance = true;
  settings_.max_unavailable = 3;
  EXPECT_EQ(TakeNext(), "c");
  settings_.only_in_maintenance = true;
  EXPECT_EQ(TakeNext(), "");
  nodes_.at("a").in_maintenance = true;
  EXPECT_EQ(TakeNext(), "a");
  nodes_.at("a").in_maintenance = false;
  EXPECT_EQ(AdvanceA({}), std::nullopt);
}

TEST_F(RolloutTest, APauseReleasesANodeThatHasNotRestarted) {
  TakeNext();
  settings_.paused = true;
  EXPECT_EQ(AdvanceA({}), std::nullopt);
  EXPECT_EQ(TakeNext(), "");
}

class UpkeepTest : public RolloutTest {
 protected:
  UpkeepTest() {
    for (auto& [name, node] : nodes_) {
      node.labels.clear();
      node.report.reset();
      node.upkeep = {.boot_id = "old", .usable_gpus = 8};
    }
  }

  // Takes node a up to the test of a new driver.
  void ReplaceDriverOfA() {
    for (auto& [name, node] : nodes_) node.driver_pod = {.wanted_revision = "2", .ready = true};
    ASSERT_EQ(TakeNext(), "a");
    EXPECT_EQ(TakeNext(), "");
    EXPECT_EQ(AdvanceA(minutes(1), {.gangs = {"ns/train"}}), Step::kWaitingForGangs);
    EXPECT_EQ(AdvanceA({}), Step::kDraining);
    EXPECT_EQ(AdvanceA({}), Step::kReleasing);
    EXPECT_EQ(AdvanceA({}), Step::kReleasing);
    a_.upkeep = {.released = true};
    EXPECT_EQ(AdvanceA({}), Step::kReplacing);
    a_.driver_pod.reset();
    EXPECT_EQ(AdvanceA({}), Step::kReplacing);
    a_.driver_pod = {.ready = true};
    EXPECT_EQ(AdvanceA({}), Step::kTesting);
  }

  Node& a_ = nodes_.at("a");
};

TEST_F(UpkeepTest, ANewDriverMustBringBackEveryGpu) {
  ReplaceDriverOfA();
  a_.upkeep = {.usable_gpus = 7};
  EXPECT_EQ(AdvanceA(minutes(29)), Step::kTesting);
  EXPECT_EQ(AdvanceA(minutes(1)), Step::kFailed);
  EXPECT_NE(a_.turn->message.find("7 of 8 GPUs"), std::string::npos);
  settings_.max_unavailable = 3;
  EXPECT_EQ(TakeNext(), "");
  a_.upkeep->usable_gpus = 8;
  EXPECT_EQ(AdvanceA({}), std::nullopt);
  EXPECT_EQ(TakeNext(), "b");
}

TEST_F(UpkeepTest, ARollbackBeginsAgainOnTheFailedNode) {
  ReplaceDriverOfA();
  EXPECT_EQ(AdvanceA(minutes(30)), Step::kFailed);
  a_.driver_pod->wanted_revision = "1";
  EXPECT_EQ(AdvanceA({}), Step::kWaitingForGangs);
  EXPECT_EQ(a_.turn->gpus, 8);
  EXPECT_FALSE(a_.turn->was_cordoned);
}

TEST_F(UpkeepTest, ARebootGoesFirstAndEndsWithTheNewBoot) {
  a_.upkeep->wanted_driver = "590";
  nodes_.at("c").upkeep->remedy = tuning::Remedy::kReboot;
  EXPECT_EQ(TakeNext(), "c");
  nodes_.erase("c");
  a_.upkeep->remedy = tuning::Remedy::kReboot;
  EXPECT_EQ(TakeNext(), "a");
  AdvanceA({});
  EXPECT_EQ(AdvanceA({}), Step::kRestarting);
  a_.upkeep = {.boot_id = "new"};
  EXPECT_EQ(AdvanceA({}), Step::kRestarting);
  a_.boot_id = "new";
  EXPECT_EQ(AdvanceA({}), std::nullopt);
}

TEST_F(UpkeepTest, ResetsHaveALimitOfTheirOwnAndADeadAgentHoldsUpNobody) {
  a_.upkeep = nodes_.at("b").upkeep = tuning::Upkeep{.remedy = tuning::Remedy::kReset, .request = "1"};
  nodes_.at("c").upkeep->wanted_driver = "590";
  settings_.paused = true;
  EXPECT_EQ(TakeNext(), "");
  settings_.paused = false;
  EXPECT_EQ(TakeNext(), "a");
  EXPECT_FALSE(a_.cordoned);
  EXPECT_EQ(TakeNext(), "c");
  EXPECT_EQ(TakeNext(), "");
  EXPECT_EQ(AdvanceA(minutes(30)), Step::kFailed);
  EXPECT_EQ(TakeNext(), "b");
  a_.upkeep = tuning::Upkeep();
  EXPECT_EQ(AdvanceA({}), std::nullopt);
}

}  // namespace
}  // namespace berth::profiles
