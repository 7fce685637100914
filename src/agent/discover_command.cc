#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

#include "agent/commands.h"
#include "agent/discovery.h"
#include "agent/host_flags.h"
#include "agent/inspect/driver.h"
#include "agent/inspect/memory.h"
#include "tools/cmdline/report.h"

namespace berth::agent {
namespace {

struct DiscoverOptions {
  HostFlags host;
  std::string output = "text";
};

// The stub of NVML that comes with CUDA prints a banner, which must not spoil the output.
Result<LoadedDriver> LoadDriverQuietly(const Host& host, const machine::Machine& machine) {
  const int output = dup(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  Result<LoadedDriver> driver = LoadDriver(host, machine);
  (void)std::fflush(stdout);
  dup2(output, STDOUT_FILENO);
  close(output);
  return driver;
}

void DiscoverGpus(const Host& host, Discovery& found) {
  const Result<LoadedDriver> driver = LoadDriverQuietly(host, found.machine);
  if (driver) found.versions = driver->nvml->versions();
  const Result<nvml::Survey> survey = driver ? driver->nvml->SurveyGpus() : std::unexpected(driver.error());
  if (survey) found.survey = *survey;
  RecallNode(host).Name(found.survey.gpus);
  if (found.survey.gpus.empty()) found.why_no_gpu = survey ? WhyNoGpu(found.survey) : survey.error().message;
}

int RunDiscover(const DiscoverOptions& options) {
  const Result<Config> config = options.host.Load();
  if (!config) return cmdline::ReportFailure(config.error());
  Result<machine::Machine> machine = machine::Discover(config->host.root);
  if (!machine) return cmdline::ReportFailure(machine.error());
  Discovery found{.machine = *std::move(machine)};
  DiscoverGpus(config->host, found);
  fmt::print("{}", options.output == "json" ? DiscoveryJson(found) : DiscoveryText(found));
  return cmdline::kExitSuccess;
}

}  // namespace

void AddDiscover(cmdline::Command agent) {
  cmdline::Command command =
      agent.Add("discover", "Show this machine and its GPUs, or why it has none; changes nothing");
  DiscoverOptions& options = command.Runs(RunDiscover);
  options.host.AddTo(command);
  command.Option("-o,--output", options.output, "The format").OneOf({"text", "json"}).ShowDefault();
}

}  // namespace berth::agent
