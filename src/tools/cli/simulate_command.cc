#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "tools/cli/commands.h"
#include "tools/cli/simulate_options.h"
#include "tools/cli/simulate_output.h"
#include "tools/cli/simulate_variants.h"
#include "tools/cmdline/report.h"

namespace berth::cli {
namespace {

Result<> CheckTraceFlags(const SimulateOptions& options) {
  const bool helios = !options.jobs.empty() || !options.quotas.empty();
  const bool openb = !options.nodes.empty() || !options.pods.empty();
  if (std::ranges::count(std::vector{helios, openb, !options.files.empty()}, true) != 1) {
    return Fail("give one trace: --jobs and --quotas, or --nodes and --pods, or -f");
  }
  if (options.jobs.empty() != options.quotas.empty()) return Fail("--jobs and --quotas go together");
  if (options.nodes.empty() != options.pods.empty()) return Fail("--nodes and --pods go together");
  if (options.fill && !openb) return Fail("--fill needs --nodes and --pods");
  if (!options.fill && !options.placements.empty()) return Fail("--placements needs --fill; a replay has --timeline");
  if (options.fill && (!options.timeline.empty() || options.speedup != 1)) {
    return Fail("--fill has no clock, so it takes neither --timeline nor --speedup");
  }
  if (options.fill && (!options.faults.empty() || options.estimates || options.startup != SimulateOptions().startup)) {
    return Fail("--fill has no clock, so it takes none of --startup, --faults and --estimates");
  }
  if (options.faults.empty() && options.faults_from != 0) return Fail("--faults-from needs --faults");
  if (!options.compare.empty() && std::ranges::count(TraceFiles(options), "-") > 0) {
    return Fail("--compare reads the trace once for each run, so it cannot come from standard input");
  }
  return {};
}

Result<> CheckOutputPaths(const SimulateOptions& options) {
  std::vector<std::string> used = TraceFiles(options);
  used.push_back(options.config);
  used.insert(used.end(), options.compare.begin(), options.compare.end());
  for (const std::string& path : {options.placements, options.timeline, options.report}) {
    if (path.empty() || path == "-" || path == "/dev/null") continue;
    const auto same = [&](const std::string& other) {
      std::error_code error;
      return other == path || std::filesystem::equivalent(other, path, error);
    };
    if (std::ranges::any_of(used, same)) return Fail(path + ": is given twice, and would be overwritten");
    used.push_back(path);
  }
  return {};
}

int RunSimulate(const SimulateOptions& options) {
  for (const Result<>& checked : {CheckTraceFlags(options), CheckOutputPaths(options)}) {
    if (checked) continue;
    cmdline::ReportFailure(checked.error());
    return cmdline::kExitUsage;
  }
  return options.fill ? RunFill(options) : RunReplay(options);
}

}  // namespace

void AddSimulate(cmdline::Command berth) {
  cmdline::Command command = berth.Add("simulate", "Replay a trace on a virtual clock; needs no cluster");
  SimulateOptions& options = command.Runs(RunSimulate);
  command.Option("--jobs", options.jobs, "The jobs of a Helios trace").Takes("CSV");
  command.Option("--quotas", options.quotas, "Its tenants' nodes and quotas").Takes("CSV");
  command.Option("--nodes", options.nodes, "The nodes of an openb trace").Takes("CSV");
  command.Option("--pods", options.pods, "Its pods").Takes("CSV");
  command.Option("-f,--filename", options.files, "Manifests, with berth.dev/arrival and berth.dev/duration")
      .Takes("FILE");
  command.Option("-n,--namespace", options.ns, "The namespace of objects that name none").Takes("NAME");
  command.Switch("--fill", options.fill, "Offer the pods one at a time, in order; none leaves");
  command.Option("--speedup", options.speedup, "Divide arrival times by this").Takes("X").Within(0.001, 1'000'000);
  command.Option("--checkpoint", options.checkpoint, "How often a job saves its work; 0 for never")
      .Takes("TIME")
      .ShowDefault();
  command.Option("--startup", options.startup, "How long each run holds its GPUs before it works")
      .Takes("TIME")
      .ShowDefault();
  command.Option("--faults", options.faults, "Node faults, in the form of InfiniteHBD's trace").Takes("FILE");
  command.Option("--faults-from", options.faults_from, "The day of those faults to begin on")
      .Takes("DAY")
      .Within(0, 46'000);
  command.Switch("--estimates", options.estimates, "Measure the error of estimated starts; slower");
  command.Option("--config", options.config, "The scheduler's configuration file").Takes("FILE");
  command.Option("--policy", options.policy, "The policy of the first run").OneOf(PolicyNames()).ShowDefault();
  command.Option("--compare", options.compare, "Run again with another policy, configuration, quota file or manifest")
      .Takes("POLICY|FILE");
  command.Option("--placements", options.placements, "With --fill: write each pod's node and GPUs").Takes("OUT.csv");
  command.Option("--timeline", options.timeline, "Write every run of every job").Takes("OUT.csv");
  command.Option("--report", options.report, "Write a page with charts").Takes("OUT.html");
  command.Option("-o,--output", options.output, "The output format").OneOf({"text", "json"});
  command.Examples({"berth simulate --jobs jobs.csv --quotas quotas.csv --compare static --report report.html",
                    "berth simulate -f cluster.yaml -f work.yaml --compare new-queues.yaml",
                    "berth simulate --nodes nodes.csv --pods pods.csv --fill --placements out.csv"});
}

}  // namespace berth::cli
