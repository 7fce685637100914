#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

#include "agent/inspect/mig_layout.h"
#include "agent/inspect/repair.h"
#include "agent/inspect/toolkit.h"

namespace berth::agent {
namespace {

using std::chrono::hours;
using testing::HasSubstr;
using tuning::Remedy;

nvml::Gpu DivisibleGpu() {
  nvml::Gpu gpu{.index = 1, .mig_capable = true, .mig_enabled = true};
  const auto add = [&](const char* name, uint32_t slices, uint32_t most, uint32_t size,
                       const std::vector<uint32_t>& starts) {
    nvml::MigProfile profile{.id = static_cast<uint32_t>(gpu.mig_profiles.size()),
                             .name = name,
                             .compute_slices = slices,
                             .most = most,
                             .memory_bytes = size};
    for (const uint32_t start : starts) profile.placements.push_back({start, size});
    gpu.mig_profiles.push_back(profile);
  };
  add("1g.10gb", 1, 4, 2, {0, 2, 4, 6});
  add("1g.5gb+me", 1, 1, 1, {0, 1, 2, 3, 4, 5, 6});
  add("1g.5gb", 1, 7, 1, {0, 1, 2, 3, 4, 5, 6});
  add("2g.10gb", 2, 3, 2, {0, 2, 4});
  add("3g.20gb", 3, 2, 4, {0, 4});
  return gpu;
}

// As "profile@start ...", or the error.
std::string Placed(const std::string& name, const std::string& own = "{}") {
  api::JsonParser parser;
  const nvml::Gpu gpu = DivisibleGpu();
  const auto layout = LayoutFor(name, ReadMigLayouts(parser.Parse(own).value()), gpu, 0x20B010DE);
  if (!layout || !*layout) return layout ? "left out" : layout.error().message;
  const auto instances = PlaceLayout(**layout, gpu);
  if (!instances) return instances.error().message;
  std::string text;
  for (const nvml::MigInstance& each : *instances)
    text += gpu.mig_profiles[each.profile_id].name + "@" + std::to_string(each.placement.start) + " ";
  return text;
}

TEST(MigLayout, BuiltInNamesFillTheGpu) {
  EXPECT_EQ(Placed("all-3g.20gb"), "3g.20gb@0 3g.20gb@4 ");
  EXPECT_EQ(Placed("all-1g.5gb.me"), "1g.5gb+me@0 ");
  // With the largest at the start, the rest would not fit.
  EXPECT_EQ(Placed("all-balanced"), "3g.20gb@4 2g.10gb@0 1g.5gb@2 1g.5gb@3 ");
  EXPECT_THAT(Placed("all-1g.6gb"), HasSubstr("no MIG profile 1g.6gb, only 1g.10gb"));
  EXPECT_THAT(Placed("mine"), HasSubstr("mig.layouts"));
}

TEST(MigLayout, TheFirstRuleForAGpuCounts) {
  const std::string own = R"({
    "mine": [{"devices": [0], "mig-enabled": false},
             {"devices": "all", "device-filter": ["0x233010DE"], "mig-enabled": false},
             {"devices": "all", "device-filter": "0x20B010DE", "mig-enabled": true, "mig-devices": {"2g.10gb": 1}}],
    "other": [{"devices": [0], "mig-enabled": true}],
    "many": [{"devices": "all", "mig-enabled": true, "mig-devices": {"2g.10gb": 4}}],
    "wide": [{"devices": "all", "mig-enabled": true, "mig-devices": {"2g.10gb": 3, "3g.20gb": 1}}]})";
  EXPECT_EQ(Placed("mine", own), "2g.10gb@0 ");
  EXPECT_EQ(Placed("other", own), "left out");
  EXPECT_THAT(Placed("many", own), HasSubstr("only 3 of 2g.10gb"));
  EXPECT_THAT(Placed("wide", own), HasSubstr("do not fit"));
  EXPECT_THROW(Placed("x", R"({"x": [{"devices": "some", "mig-enabled": true}]})"), api::FieldError);
}

TEST(Toolkit, OnlyAFileThatTheAgentMadeIsRemovedAgain) {
  const Host host{.root = std::filesystem::path(testing::TempDir()) / ("toolkit-" + std::to_string(getpid()))};
  const char* config = "/etc/nvidia-container-runtime/config.toml";
  ASSERT_TRUE(host.Replace("/usr/bin/nvidia-container-runtime", ""));
  for (const bool existed : {false, true}) {
    ASSERT_TRUE(!existed || host.Replace(config, ""));
    EXPECT_FALSE(GuardToolkit(host, false).value());
    EXPECT_TRUE(GuardToolkit(host, true).value());
    EXPECT_THAT(host.Read(config).value(), HasSubstr("unprivileged = false"));
    EXPECT_TRUE(GuardToolkit(host, false).value());
    EXPECT_EQ(host.Read(config).value_or("absent"), existed ? "" : "absent");
  }
  std::filesystem::remove_all(host.root);
}

class RepairTest : public testing::Test {
 protected:
  RepairHistory At(Duration time, const char* boot = "first") { return {entries_, settings_, boot, Instant() + time}; }

  const Fault xid_{.xid = 48};
  std::vector<Repair> entries_;
  RepairSettings settings_;
};

TEST_F(RepairTest, TheFaultDecidesAndARebootIsOptIn) {
  EXPECT_EQ(At({}).Next(RemedyFor(xid_)), Remedy::kReset);
  EXPECT_EQ(At({}).Next(RemedyFor({.xid = 79})), Remedy::kNone);
  settings_.reboot = true;
  EXPECT_EQ(At({}).Next(RemedyFor({.xid = 79})), Remedy::kReboot);
  EXPECT_EQ(At({}).Next(RemedyFor({.kind = Fault::Kind::kRemapFailed})), Remedy::kNone);
}

TEST_F(RepairTest, AGpuThatFailsAgainSoonStaysOut) {
  settings_.reboot = true;
  At({}).Add("", Remedy::kReset, Repair::Outcome::kBegun);
  At({}).Observe({}, "untested", false);
  EXPECT_EQ(entries_.back().outcome, Repair::Outcome::kBegun);
  At({}).Observe({}, "", false);
  At(hours(169)).Observe(xid_, "", true);
  EXPECT_EQ(At(hours(169)).Next(Remedy::kReset), Remedy::kReset);
  At(hours(167)).Observe(xid_, "", true);
  EXPECT_TRUE(At(hours(999), "second").stays_out());
  EXPECT_EQ(At(hours(999), "second").Next(Remedy::kReset), Remedy::kNone);
}

TEST_F(RepairTest, AResetThatDoesNotHelpLeadsToOneRebootAtMost) {
  At({}).Add("", Remedy::kReset, Repair::Outcome::kRefused);
  EXPECT_FALSE(At({}).stays_out());
  EXPECT_EQ(At({}).Next(Remedy::kReset), Remedy::kNone);
  EXPECT_EQ(At(hours(1)).Next(Remedy::kReset), Remedy::kReset);
  At({}).Add("", Remedy::kReset, Repair::Outcome::kBegun);
  At({}).Observe({}, "a wrong sum", true);
  EXPECT_EQ(At(hours(9)).Next(Remedy::kReset), Remedy::kNone);
  settings_.reboot = true;
  EXPECT_EQ(At({}).Next(Remedy::kReset), Remedy::kReboot);
  At({}).Add("", Remedy::kReboot, Repair::Outcome::kBegun);
  At({}).Observe(xid_, "", true);
  EXPECT_EQ(entries_.back().outcome, Repair::Outcome::kBegun);
  At({}, "second").Observe(xid_, "", false);
  EXPECT_TRUE(At({}, "second").stays_out());
  EXPECT_EQ(At(hours(9), "second").Next(Remedy::kReboot), Remedy::kNone);
}

}  // namespace
}  // namespace berth::agent
