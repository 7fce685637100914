#include <fmt/format.h>

#include <string>
#include <utility>
#include <vector>

#include "agent/commands.h"
#include "agent/host_flags.h"
#include "agent/tuning/tuner.h"
#include "model/tuning/profile_files.h"
#include "tools/cmdline/report.h"

namespace berth::agent {
namespace {

struct TuneOptions {
  HostFlags host;
  std::vector<std::string> files;
  bool restart = false;
};

int ShowTuned(const Result<Tuned>& tuned, const Config& config, bool restart) {
  if (!tuned) return cmdline::ReportFailure(tuned.error());
  for (const std::string& warning : tuned->warnings) cmdline::ReportWarning(warning);
  const Changes& changes = tuned->changes;
  for (const Changes::Change& change : changes.made) fmt::print("{}\n", cmdline::Printable(change.Describe()));
  fmt::print("{}{}{}\n", changes.made.empty() ? "nothing changed" : fmt::format("{} changed", changes.made.size()),
             tuned->drift.empty() ? "" : fmt::format(", of which {} had drifted", tuned->drift.size()),
             changes.skipped.empty()
                 ? ""
                 : fmt::format("; {} unavailable here, which `berth tune check` lists", changes.skipped.size()));
  if (!tuned->failure.empty()) return cmdline::ReportFailure({tuned->failure});
  if (tuned->restart == tuning::Restart::kNone) return cmdline::kExitSuccess;
  fmt::print("{} needed: {}\n", tuned->restart == tuning::Restart::kReboot ? "reboot" : "restart of the kubelet",
             tuned->restart_reason);
  if (!restart) return cmdline::kExitSuccess;
  const Result<> restarted = RestartHost({.host = config.host}, config.tuning, tuned->restart);
  return restarted ? cmdline::kExitSuccess : cmdline::ReportFailure(restarted.error());
}

int RunTuneApply(const TuneOptions& options) {
  const Result<Config> config = options.host.Load();
  if (!config) return cmdline::ReportFailure(config.error());
  std::vector<std::string> warnings;
  const Result<tuning::NodeTuning> profile = tuning::ReadNodeTuning(options.files, warnings);
  if (!profile) return cmdline::ReportFailure(profile.error());
  for (const std::string& warning : warnings) cmdline::ReportWarning(warning);
  Result<machine::Machine> machine = machine::Discover(config->host.root);
  if (!machine) return cmdline::ReportFailure(machine.error());
  const System system{.host = config->host};
  return ShowTuned(ApplyProfile(system, config->tuning, *profile, system.HardwareOf(*std::move(machine))), *config,
                   options.restart);
}

int RunTuneRevert(const TuneOptions& options) {
  const Result<Config> config = options.host.Load();
  if (!config) return cmdline::ReportFailure(config.error());
  return ShowTuned(RevertProfile({.host = config->host}, config->tuning), *config, options.restart);
}

TuneOptions& AddTuneOptions(cmdline::Command command, int (*run)(const TuneOptions&)) {
  TuneOptions& options = command.Runs(run);
  options.host.AddTo(command);
  command.Switch("--restart", options.restart,
                 "Reboot, or restart the kubelet, if that is needed; drain the node first");
  return options;
}

}  // namespace

void AddTune(cmdline::Command agent) {
  cmdline::Command tune =
      agent.AddGroup("tune", "Apply a PerformanceProfile or a Tuned object to this node by hand, or revert it");
  cmdline::Command apply = tune.Add("apply", "Apply a profile; after a failure the node is as it was");
  apply.Option("-f,--filename", AddTuneOptions(apply, RunTuneApply).files, "The profile, or - for standard input")
      .Takes("FILE")
      .Required();
  AddTuneOptions(tune.Add("revert", "Restore what was there before any profile"), RunTuneRevert);
}

}  // namespace berth::agent
