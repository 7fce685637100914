// Runs the scenarios in testdata/, whose README.md describes them.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/text.h"
#include "controllers/jobs/test_stage.h"

namespace berth::jobs::testing {
namespace {

struct Scenario {
  std::string title;
  std::vector<std::string> lines;
};

std::vector<Scenario> ScenariosIn(const std::string& file) {
  const std::string text = ReadWholeFile(BERTH_SOURCE_DIR "/src/controllers/jobs/testdata/" + file).value();
  std::vector<Scenario> scenarios;
  for (const std::string_view line : SplitAt(text, '\n')) {
    if (line.starts_with("case ")) {
      scenarios.push_back({.title = std::string(line)});
    } else if (!line.starts_with('#')) {
      scenarios.back().lines.emplace_back(line);
    }
  }
  return scenarios;
}

// Returns the number of writes.
int Play(const Scenario& scenario, Mishap mishap = {}) {
  Stage stage(mishap);
  std::string command;
  for (const std::string& line : scenario.lines) {
    if (line.starts_with("= ")) {
      EXPECT_EQ(stage.Describe(), line.substr(2)) << scenario.title << ", after: " << command;
    } else {
      stage.Run(command = line);
    }
  }
  return stage.writes();
}

TEST(Scenarios, EndAsTheyExpect) {
  for (const char* file : {"phases.txt", "policies.txt", "crashes.txt", "interruptions.txt"}) {
    for (const Scenario& scenario : ScenariosIn(file)) Play(scenario);
  }
}

// The expectations count the creations of each pod and the retries, so a second pod or a retry too many would show.
TEST(Scenarios, EndTheSameAfterACrashOrALostReplyAtAnyWrite) {
  using enum Mishap::Kind;
  std::vector<Scenario> scenarios = ScenariosIn("crashes.txt");
  for (const Scenario& scenario : ScenariosIn("interruptions.txt")) scenarios.push_back(scenario);
  for (const Scenario& scenario : scenarios) {
    const int writes = Play(scenario);
    for (int write = 1; write <= writes && !HasFailure(); ++write) {
      for (const Mishap::Kind kind : {kCrash, kReplyLost}) {
        SCOPED_TRACE(fmt::format("mishap {} at write {}", static_cast<int>(kind), write));
        Play(scenario, {.kind = kind, .write = write});
      }
    }
  }
}

TEST(Scenarios, AWaitingJobCostsADryRunAndTwoWritesHoweverLongItWaitsAndAcrossRestarts) {
  Stage stage;
  stage.Run("hold admission & job {plugins: {svc: []}, tasks: [{name: w, replicas: 8}]}");
  stage.Run("wait 1h & start");
  stage.Run("wait 1h");
  EXPECT_EQ(stage.Describe(), "Pending (NotAdmitted) gang=8");
  EXPECT_EQ(stage.writes(), 3);
}

// Its place in line is the creation time of its PodGroup.
TEST(Scenarios, OnlyAFailureCostsAJobItsPodGroup) {
  Stage stage;
  for (const char* line : {"job {policies: [{event: '*', action: RestartJob}], tasks: [{name: w, replicas: 2}]}",
                           "evict w-0", "disrupt w-1", "command AbortJob", "start & command ResumeJob"}) {
    stage.Run(line);
  }
  EXPECT_EQ(stage.Describe(), "Running running=2 gang=2 | w-0#4 w-1#4");
  EXPECT_EQ(stage.groups_made(), 1);
  stage.Run("fail w-0");
  EXPECT_EQ(stage.groups_made(), 2);
}

TEST(Scenarios, AnElasticJobKeepsALittleAheadOfThePodsThatArePlaced) {
  Stage stage;
  stage.Run("capacity 2 & job {minAvailable: 1, tasks: [{name: w, replicas: 150000}]}");
  EXPECT_EQ(stage.pods(), 10U);
  stage.Run("capacity 100");
  EXPECT_EQ(stage.pods(), 150U);
}

}  // namespace
}  // namespace berth::jobs::testing
