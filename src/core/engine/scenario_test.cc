// Runs the text scenarios in testdata/, whose README.md describes them. BERTH_REWRITE=1 rewrites the expected output.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/engine/test_scenario.h"

namespace berth::core::testing {
namespace {

// The file with what follows each "----" replaced by what the commands before it print.
std::string Replay(std::istream& file) {
  std::unique_ptr<Scenario> scenario;
  std::string replayed;
  std::string printed;
  std::string title;
  bool in_output = false;
  for (std::string line; std::getline(file, line);) {
    in_output = in_output && !line.empty();
    if (in_output) continue;
    replayed += line + "\n";
    SCOPED_TRACE(fmt::format("{}: {}", title, line));
    if (line.starts_with("case ")) {
      EXPECT_EQ(printed, "") << "output that nothing expects";
      title = line;
      scenario = std::make_unique<Scenario>();
    } else if (line == "----") {
      replayed += std::exchange(printed, {});
      in_output = true;
    } else if (!line.empty() && !line.starts_with('#')) {
      printed += scenario->Run(line);
    }
  }
  return replayed;
}

std::vector<std::filesystem::path> ScenarioFiles() {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(BERTH_SOURCE_DIR "/src/core/engine/testdata")) {
    if (entry.path().extension() == ".txt") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

class Scenarios : public ::testing::TestWithParam<std::filesystem::path> {};

TEST_P(Scenarios, PrintWhatTheFileExpects) {
  std::stringstream expected;
  expected << std::ifstream(GetParam()).rdbuf();
  const std::string replayed = Replay(expected);
  if (std::getenv("BERTH_REWRITE") != nullptr) {
    std::ofstream(GetParam()) << replayed;
  } else {
    EXPECT_EQ(expected.str(), replayed);
  }
}

INSTANTIATE_TEST_SUITE_P(Testdata, Scenarios, ::testing::ValuesIn(ScenarioFiles()),
                         [](const auto& each) { return each.param.stem().string(); });

}  // namespace
}  // namespace berth::core::testing
