#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "model/tuning/catalogue.h"

namespace berth::tuning {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

class TunedTest : public testing::Test {
 protected:
  void Put(const std::string& name, const std::string& spec, const std::string& ns = "kube-system") {
    const std::string text =
        R"({"metadata": {"name": ")" + name + R"(", "namespace": ")" + ns + R"("}, "spec": )" + spec + "}";
    catalogue_.PutTuned(parser_.Parse(text).value());
  }

  api::JsonParser parser_;
  Catalogue catalogue_;
};

TEST_F(TunedTest, TheLowestPriorityThatMatchesWins) {
  Put("t", R"({"profile": [{"name": "all", "data": ""}, {"name": "big", "data": ""}, {"name": "role", "data": ""}],
    "recommend": [{"profile": "all", "priority": 40},
      {"profile": "role", "priority": 20, "machineConfigLabels": {"machineconfiguration.openshift.io/role": "rt"}},
      {"profile": "big", "priority": 5, "match": [{"label": "gpu", "match": [{"label": "size", "value": "big"}]}]}]})");
  Put("tenant", R"({"profile": [{"name": "x", "data": ""}], "recommend": [{"profile": "x", "priority": 0}]})", "team");
  EXPECT_EQ(catalogue_.TargetOf({{"gpu", "1"}, {"size", "small"}}).name, "tuned/all");
  EXPECT_EQ(catalogue_.TargetOf({{"size", "big"}, {"node-role.kubernetes.io/rt", ""}}).name, "tuned/role");
  EXPECT_EQ(catalogue_.TargetOf({{"gpu", "1"}, {"size", "big"}}).name, "tuned/big");
}

TEST_F(TunedTest, OnlyAPriorityBelowTwentyGoesOnTopOfAPerformanceProfile) {
  catalogue_.Put(parser_
                     .Parse(R"({"metadata": {"name": "rt"},
      "spec": {"cpu": {"reserved": "0", "isolated": "1"}, "nodeSelector": {"rt": ""}}})")
                     .value(),
                 kProfileV2);
  const api::Labels labels = {{"rt", ""}};
  const std::string alone = catalogue_.TargetOf(labels).revision;
  const std::string profile = R"({"profile": [{"name": "p", "data":
      "[main]\ninclude=openshift-node-performance-rt\n[vm]\ndirty_bytes=8192\n[bootloader]\ncmdline_a=-skew_tick=1\ncmdline_b=+quiet"}],)";
  Put("t", profile + R"("recommend": [{"profile": "p", "priority": 20}]})");
  EXPECT_EQ(catalogue_.TargetOf(labels).revision, alone);
  Put("t", profile + R"("recommend": [{"profile": "p", "priority": 19}]})");
  const Target target = catalogue_.TargetOf(labels);
  EXPECT_NE(target.revision, alone);
  const NodeTuning both = target.Tuning();
  EXPECT_EQ(both.name(), "rt");
  EXPECT_EQ(both.Sysctls().at("vm.dirty_bytes"), "8192");
  EXPECT_FALSE(both.Sysctls().contains("vm.dirty_ratio"));
  EXPECT_THAT(both.KernelArgs(nullptr), testing::Not(testing::Contains("skew_tick=1")));
  EXPECT_EQ(both.KernelArgs(nullptr).back(), "quiet");
}

TEST_F(TunedTest, IncludesAreLaidInOrderAcrossObjects) {
  Put("base", R"({"profile": [
      {"name": "a", "data": "[sysctl]\nvm.a=1\nvm.b=1\nvm.c=1\n[cpu]\ngovernor=x\n[vm]\ntransparent_hugepages=never"},
      {"name": "b", "data": "[main]\ninclude=a\n[sysctl]\nvm.a=2\n[cpu]\nenabled=false"}]})");
  Put("top", R"({"recommend": [{"profile": "top", "priority": 1}], "profile": [{"name": "top", "data":
      "[main]\r\ninclude=b, a;\r\n  -absent,openshift-node\r\n[sysctl]\r\ndrop=vm.b\r\nvm.d = \"1 2\" # why\r\n[vm]\r\nreplace=1"}]})");
  const CustomTuning custom = catalogue_.TargetOf({}).Tuning().custom.value();
  EXPECT_THAT(custom.sysctls, ElementsAre(Pair("vm.a", "2"), Pair("vm.c", "1"), Pair("vm.d", "1 2")));
  EXPECT_TRUE(custom.governors.empty() && custom.files.empty());
  EXPECT_THAT(custom.warnings, ElementsAre(HasSubstr("openshift-node")));

  Put("base", R"({"profile": [{"name": "b", "data": "[main]\ninclude=top"}]})");
  EXPECT_THAT(catalogue_.TargetOf({}).problem, HasSubstr("b includes top in a circle"));
  catalogue_.EraseTuned({.ns = "kube-system", .name = "base"});
  EXPECT_THAT(catalogue_.TargetOf({}).problem, HasSubstr("defines the profile \"b\", which top includes"));
}

TEST_F(TunedTest, ABadRuleKeepsItsNodesAndChangesNone) {
  Put("t", R"({"profile": [{"name": "p", "data": ""}], "recommend": [
      {"profile": "p", "priority": 1, "match": [{"label": "a", "match": [{"label": "app", "type": "pod"}]}]},
      {"profile": "p", "priority": 2, "match": [{"label": "app", "type": "pod"}]}]})");
  EXPECT_THAT(catalogue_.TargetOf({{"a", ""}}).problem, HasSubstr("match[0].type: must be node"));
  EXPECT_EQ(catalogue_.TargetOf({{"app", ""}}).name, "");
}

TEST(TunedConf, RefusesByNameWhatItCannotApply) {
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"[main]\n\n[script]\nscript=x.sh", "line 3: the section \"script\" is not supported"},
           {"[variables]", "\"variables\""},
           {"[main]\ninclude=${f:exec:id}", "variables and functions"},
           {"[sysctl]\nkernel.core_pattern=x", "run a program"},
           {"[sysctl]\nvm.a=>4", "the value \">4\""},
           {"[sysfs]\n/sys/kernel/uevent_helper=x", "plain path"},
           {"[bootloader]\ncmdline=init=x", "could name a program"},
           {"[bootloader]\ncmdline=a=$(id)", "NAME=VALUE"},
           {"[bootloader]\ninitrd_add_dir=x", "\"initrd_add_dir\" is not supported"},
           {"[cpu]\ndevices=cpu0", "\"devices\" is not supported"},
           {"[cpu]\nforce_latency=cstate.id:1", "number of microseconds"},
           {"[vm]\ntransparent_hugepages=yes", "always, madvise or never"},
           {"vm.a=1", "before the first section"},
           {"[sysctl]\nvm.a", "neither"}}) {
    const Result<TunedConf> conf = ParseTunedConf(text);
    ASSERT_FALSE(conf) << text;
    EXPECT_THAT(conf.error().message, HasSubstr(cause));
  }
}

TEST(TunedConf, TheCpuSectionBecomesFiles) {
  const char* text = "[cpu]\ngovernor=ondemand|powersave\nenergy_perf_bias=normal\n  force_latency=cstate.id:1|0";
  const NodeTuning tuning{.custom = CustomTuningOf("p", ParseTunedConf(text).value())};
  const Hardware hardware{.governors = {"performance", "powersave"}};
  std::vector<std::string> values;
  for (const Setting& setting : tuning.Settings(&hardware)) values.push_back(setting.value);
  EXPECT_THAT(values, ElementsAre("powersave", "6", "n/a"));
}

}  // namespace
}  // namespace berth::tuning
