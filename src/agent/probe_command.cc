#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <string>

#include "agent/commands.h"
#include "agent/cuda/child.h"
#include "agent/cuda/probe.h"
#include "tools/cmdline/report.h"

namespace berth::agent {
namespace {

struct ProbeOptions {
  std::string test;
  bool hold = false;
};

int RunProbeCommand(const ProbeOptions& options) {
  const cuda::Verdict verdict = options.test == "start"       ? cuda::StartCuda()
                                : options.test == "kernel"    ? cuda::RunKernel()
                                : options.test == "bandwidth" ? cuda::MeasureBandwidth()
                                                              : cuda::CheckMemoryLimit(cuda::kProbeLimitBytes);
  fmt::print("{}: {}\n", verdict.word(), verdict.detail);
  (void)std::fflush(stdout);
  for (char byte = 0; options.hold && read(STDIN_FILENO, &byte, 1) > 0;) {
  }
  return verdict.outcome == cuda::Verdict::Outcome::kPassed ? cmdline::kExitSuccess : cmdline::kExitFailure;
}

}  // namespace

void AddProbe(cmdline::Command agent) {
  cmdline::Command command =
      agent.Add("probe", "Run one CUDA test on the first visible GPU, as selftest and bring-up do");
  ProbeOptions& options = command.Runs(RunProbeCommand);
  command.Option("test", options.test, "What to test").OneOf({"start", "kernel", "bandwidth", "limit"}).Required();
  command.Switch("--hold", options.hold, "Keep the GPU open until standard input ends");
}

}  // namespace berth::agent
