#include "base/process.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <thread>

#include "base/descriptor.h"

namespace berth {
namespace {

// What it printed, and then how it ended or why it did not start.
std::string RunToEnd(Launch launch) {
  std::array<int, 2> ends{};
  EXPECT_EQ(pipe(ends.data()), 0);
  const Descriptor reader(ends[0]);
  Descriptor writer(ends[1]);
  launch.output = writer.get();
  Result<Process> process = Process::Start(std::move(launch));
  writer.Close();
  const std::string printed = reader.ReadAll();
  if (!process) return printed + process.error().message;
  while (!process->HasEnded()) std::this_thread::yield();
  return printed + process->Ending();
}

TEST(Process, GetsItsEnvironmentAndSaysHowItEnded) {
  EXPECT_EQ(RunToEnd({.words = {"sh", "-c", "echo $A$HOME; exit 3"}, .environment = {{"A=1"}}}),
            "1\nexited with status 3");
  EXPECT_EQ(RunToEnd({.words = {"sh", "-c", "kill -9 $$"}}), "was ended by signal 9");
}

TEST(Process, SaysWhyItDidNotStart) {
  EXPECT_EQ(RunToEnd({.words = {"./absent"}}), "No such file or directory");
  const auto refuse = [] {
    errno = EPERM;
    return "cannot prepare";
  };
  EXPECT_EQ(RunToEnd({.words = {"echo", "ran"}, .prepare = refuse}), "cannot prepare: Operation not permitted");
  const auto lose = [](pid_t) -> Result<> { return Fail("the disk is full"); };
  EXPECT_EQ(RunToEnd({.words = {"echo", "ran"}, .detached = true, .record = lose}), "the disk is full");
}

TEST(Process, ADetachedOneIsRecordedUnderItsOwnId) {
  pid_t recorded = 0;
  const auto record = [&](pid_t pid) {
    recorded = pid;
    return Result<>();
  };
  const std::string said = RunToEnd({.words = {"sh", "-c", "echo $$"}, .detached = true, .record = record});
  EXPECT_EQ(std::stoi(said), recorded);
}

}  // namespace
}  // namespace berth
