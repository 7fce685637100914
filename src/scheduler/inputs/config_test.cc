#include "scheduler/inputs/config.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "k8s/client/fake.h"
#include "scheduler/inputs/config_file.h"
#include "scheduler/inputs/volcano_config.h"

namespace berth::scheduler {
namespace {

using core::Policy;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using namespace std::chrono_literals;

TEST(Config, EveryKeyIsOptional) {
  for (const auto& [text, source] : {std::pair("", ""), std::pair("# nothing\n", ""), std::pair("{}", "{}"),
                                     std::pair("reclaim:\n", R"({"reclaim":null})")}) {
    EXPECT_EQ(ParseConfig(text, "f").value(), Config{.source = source}) << text;
  }
}

TEST(Config, ReadsEveryKey) {
  const Result<Config> config = ParseConfig(R"(
schedulerNames: [a, b]
reclaim: strict
preemption: off
eviction: reportOnly
maxEvictedDevicesPerMinute: 16
quotaModel: proportion
acceleratorNodes: exclusive
placement: bestFit
premiumModels: [H100, NVIDIA B200]
brokenGangTimeout: 90s
reserveAfter: 0
bindingTimeout: 1h30m
searchBudget: 7
)",
                                            "f");
  ASSERT_TRUE(config) << config.error().message;
  const Policy expected{.scheduler_names = {"a", "b"},
                        .reclaim = Policy::Reclaim::kStrict,
                        .preemption = false,
                        .eviction = Policy::Eviction::kReportOnly,
                        .max_evicted_devices_per_minute = 16,
                        .quota_model = Policy::QuotaModel::kProportion,
                        .accelerator_nodes = Policy::AcceleratorNodes::kExclusive,
                        .placement = Policy::Placement::kBestFit,
                        .premium_models = {"H100", "NVIDIA B200"},
                        .broken_gang_timeout = 90s,
                        .reserve_after = 0s,
                        .binding_timeout = 90min,
                        .search_budget = 7};
  EXPECT_EQ(Describe(config->Over({})), Describe(expected));
  EXPECT_EQ(config->Over({}), expected);
}

TEST(Config, ReclaimIsOffWithOrWithoutQuotes) {
  for (const char* text : {"reclaim: off", "reclaim: 'off'", R"({"reclaim": "off"})"}) {
    EXPECT_EQ(ParseConfig(text, "f").value().reclaim, Policy::Reclaim::kOff) << text;
  }
}

TEST(Config, AnErrorNamesFileLineAndCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"reclam: strict", "reclam: unknown key"},
      {"reclam:", "unknown key"},
      {"reclaim: on", "not one of onDemand, strict, off"},
      {"eviction: off", "not one of enabled, reportOnly, paused"},
      {"preemption: sometimes", "preemption"},
      {"schedulerNames: []", "at least one"},
      {"schedulerNames: berth", "schedulerNames"},
      {"reserveAfter: 30", "with a unit"},
      {"reserveAfter: -1m", "reserveAfter"},
      {"bindingTimeout: 0s", "above zero"},
      {"searchBudget: 0", "at least 1"},
      {"maxEvictedDevicesPerMinute: -1", "at least 0"},
      {"quotaModel: proportion", "quotaModel"},
      {"reclaim: a: b", ""},
  };
  for (const auto& [line, cause] : cases) {
    const Result<Config> config = ParseConfig("quotaModel: capacity\n" + line + "\n", "berth.yaml");
    ASSERT_FALSE(config) << line;
    EXPECT_THAT(config.error().message, AllOf(StartsWith("berth.yaml:2: "), HasSubstr(cause)));
  }
  EXPECT_FALSE(ParseConfig("- reclaim", "f"));
  EXPECT_FALSE(ParseConfig("reclaim: off\n---\nreclaim: strict", "f"));
  EXPECT_THAT(LoadPolicy("/no/such/file").error().message, HasSubstr("/no/such/file: No such file"));
  EXPECT_THAT(LoadPolicy("/").error().message, HasSubstr("directory"));
}

TEST(ConfigFile, FollowsEditsThatAreWholeAndGood) {
  const std::string path = ::testing::TempDir() + "berth-config-" + std::to_string(getpid());
  const auto write = [&path](std::string_view text) { std::ofstream(path) << text; };
  kube::FakeLoop loop;
  std::vector<Config> seen;
  const ConfigFile file(loop, path, "eviction: paused", [&seen](Config config) { seen.push_back(std::move(config)); });

  write("");
  loop.Advance(ConfigFile::kPoll);
  write("eviction: paused\nreclaim: nonsense");
  loop.Advance(2s);
  std::filesystem::remove(path);
  loop.Advance(2s);
  EXPECT_TRUE(seen.empty());

  write("eviction: reportOnly");
  loop.Advance(2s);
  std::filesystem::remove(path);
  EXPECT_THAT(seen,
              ElementsAre(Config{.eviction = Policy::Eviction::kReportOnly, .source = R"({"eviction":"reportOnly"})"}));
}

TEST(ConfigFile, KeepsWhatAPipeGaveOnce) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  close(ends[1]);
  kube::FakeLoop loop;
  const ConfigFile file(loop, "/dev/fd/" + std::to_string(ends[0]), "eviction: paused",
                        [](const Config&) { ADD_FAILURE() << "the pause was lifted"; });
  loop.Advance(2s);
  close(ends[0]);
}

TEST(VolcanoConfig, ActionsSwitchEvictionAndAPluginPicksTheModel) {
  const std::vector<std::pair<std::string, Config>> cases = {
      {"actions: enqueue, allocate, backfill\ntiers: [{plugins: [{name: proportion}]}]",
       {.reclaim = Policy::Reclaim::kOff, .preemption = false, .quota_model = Policy::QuotaModel::kProportion}},
      {"actions: allocate,reclaim\ntiers: [{plugins: [{name: gang}]}, {plugins: [{name: capacity}]}]",
       {.reclaim = Policy::Reclaim::kOnDemand, .preemption = false, .quota_model = Policy::QuotaModel::kCapacity}},
      {"actions: allocate, gangpreempt", {.reclaim = Policy::Reclaim::kOff, .preemption = true}},
  };
  for (const auto& [text, expected] : cases) {
    const VolcanoConfig config = ParseVolcanoConfig(text, "f").value();
    EXPECT_EQ(config.defaults, expected) << text;
    EXPECT_TRUE(config.ignored.empty()) << text;
    EXPECT_EQ(ParseConfig(EncodeVolcanoDefaults(expected), "f").value().Over({}), expected.Over({})) << text;
  }
}

TEST(VolcanoConfig, NamesWhatBerthDoesNotActOn) {
  const Result<VolcanoConfig> config = ParseVolcanoConfig(R"(
actions: allocate, shuffle
tiers:
- plugins:
  - {name: gang, enablePreemptable: false}
  - {name: binpack, arguments: {binpack.weight: 3}}
  - {name: capacity, enableHierarchy: true, arguments: {ancestorReclaimLevel: 1}}
metrics: {type: prometheus}
)",
                                                          "f");
  EXPECT_THAT(config.value().ignored,
              ElementsAre("action shuffle", "switch enablePreemptable of gang", "plugin binpack",
                          "argument ancestorReclaimLevel of capacity", "section metrics"));
}

TEST(VolcanoConfig, RefusesWhatIsBroken) {
  for (const char* text : {"", "words", "tiers: []", "actions: [allocate]", "actions: allocate\ntiers: 3", "a: b: c",
                           "actions: allocate\ntiers: [{plugins: [{name: capacity}, {name: proportion}]}]"}) {
    const Result<VolcanoConfig> config = ParseVolcanoConfig(text, "f");
    ASSERT_FALSE(config) << text;
    EXPECT_THAT(config.error().message, StartsWith("f:"));
  }
}

}  // namespace
}  // namespace berth::scheduler
