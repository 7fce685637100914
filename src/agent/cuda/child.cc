#include "agent/cuda/child.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "agent/cuda/scratch.h"
#include "base/descriptor.h"
#include "base/process.h"
#include "base/text.h"

namespace berth::agent::cuda {
namespace {

using Outcome = Verdict::Outcome;

constexpr int kPatienceSeconds = 60;

// Its last line is "passed: DETAIL", or the same with another word. A library may print others before it.
Verdict AwaitVerdict(const Descriptor& child) {
  std::string printed;
  std::array<char, 1024> buffer{};
  while (true) {
    pollfd wanted{.fd = child.get(), .events = POLLIN};
    const int ready = poll(&wanted, 1, kPatienceSeconds * 1000);
    if (ready == 0) return {Outcome::kFailed, fmt::format("CUDA did not answer in {} seconds", kPatienceSeconds)};
    if (ready < 0) continue;
    const ssize_t count = read(child.get(), buffer.data(), buffer.size());
    if (count <= 0) return {Outcome::kSkipped, fmt::format("the test ended without a verdict: {}", Trimmed(printed))};
    printed.append(buffer.data(), count);
    if (!printed.ends_with('\n')) continue;
    const std::vector<std::string_view> lines = SplitAt(printed, '\n');
    for (const Outcome outcome : {Outcome::kPassed, Outcome::kFailed, Outcome::kSkipped}) {
      const std::string prefix = fmt::format("{}: ", Verdict{outcome}.word());
      if (!lines.empty() && lines.back().starts_with(prefix))
        return {outcome, std::string(lines.back().substr(prefix.size()))};
    }
  }
}

}  // namespace

Verdict RunProbe(const Host& host, const DriverFiles& driver, const Probe& probe) {
  const Scratch libraries;
  if (const Result<> linked = libraries.LinkLibraries(host, driver); !linked)
    return {Outcome::kSkipped, linked.error().message};
  std::vector<std::string> env = probe.env;
  env.emplace_back("CUDA_CACHE_DISABLE=1");
  env.push_back("LD_LIBRARY_PATH=" + libraries.path().string());
  if (!probe.uuid.empty()) env.push_back("CUDA_VISIBLE_DEVICES=" + probe.uuid);
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string_view entry = *each;
    if (!entry.starts_with("CUDA_") && !entry.starts_with("LD_LIBRARY_PATH=")) env.emplace_back(entry);
  }

  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return {Outcome::kSkipped, "out of files"};
  const Descriptor ours(ends[0]);
  Descriptor theirs(ends[1]);
  pid_t pid = 0;
  const Result<Process> child = Process::Start({.words = {"/proc/self/exe", "probe", probe.test, "--hold"},
                                                .environment = env,
                                                .input = theirs.get(),
                                                .output = theirs.get(),
                                                .errors = theirs.get(),
                                                .record = [&](pid_t started) {
                                                  pid = started;
                                                  return Result<>();
                                                }});
  theirs.Close();
  if (!child) return {Outcome::kSkipped, "cannot start the test: " + child.error().message};
  Verdict verdict = AwaitVerdict(ours);
  if (verdict.outcome == Outcome::kPassed && probe.meanwhile) probe.meanwhile(pid);
  return verdict;
}

}  // namespace berth::agent::cuda
