#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "agent/commands.h"
#include "agent/host_flags.h"
#include "agent/selftest/selftest.h"
#include "base/descriptor.h"
#include "tools/cmdline/report.h"

namespace berth::agent {
namespace {

struct SelftestOptions {
  HostFlags host;
  bool quick = false;
  std::string output = "text";
};

int RunSelftest(const SelftestOptions& options) {
  const Result<Config> config = options.host.Load();
  if (!config) return cmdline::ReportFailure(config.error());
  const Result<machine::Machine> machine = machine::Discover(config->host.root);
  if (!machine) return cmdline::ReportFailure(machine.error());
  // What the driver's libraries print must not spoil the output.
  const Descriptor output(dup(STDOUT_FILENO));
  dup2(STDERR_FILENO, STDOUT_FILENO);
  nlohmann::json report = {{"passed", true}, {"machine", machine->product}, {"architecture", machine->architecture}};
  selftest::Run(config->host, *machine, options.quick, [&](const selftest::Step& step) {
    if (step.verdict.outcome == cuda::Verdict::Outcome::kFailed) report["passed"] = false;
    report["steps"].push_back(
        {{"step", step.name}, {"gpu", step.gpu}, {"verdict", step.verdict.word()}, {"detail", step.verdict.detail}});
    if (options.output == "json") return;
    (void)output.Write(
        fmt::format("{:<8} {:<7} {:<13} {}\n", step.verdict.word(), step.gpu, step.name, step.verdict.detail));
  });
  if (options.output == "json")
    (void)output.Write(report.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
  return report["passed"] == true ? cmdline::kExitSuccess : cmdline::kExitFailure;
}

}  // namespace

void AddSelftest(cmdline::Command agent) {
  cmdline::Command command =
      agent.Add("selftest", "Test this node's GPUs with CUDA; needs no cluster, and changes no setting");
  SelftestOptions& options = command.Runs(RunSelftest);
  options.host.AddTo(command);
  command.Switch("--quick", options.quick, "Stop after the kernel, as bring-up does");
  command.Option("-o,--output", options.output, "The format").OneOf({"text", "json"}).ShowDefault();
}

}  // namespace berth::agent
