#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "model/jobs/offline.h"
#include "scheduler/inputs/volcano_policy.h"
#include "tools/cli/simulate_options.h"
#include "tools/cli/simulate_output.h"
#include "tools/cli/simulate_variants.h"
#include "tools/cmdline/report.h"
#include "tools/simulate/alterations.h"
#include "tools/simulate/faults.h"
#include "tools/simulate/helios.h"
#include "tools/simulate/manifest_trace.h"
#include "tools/simulate/openb_trace.h"
#include "tools/simulate/report/replays.h"

namespace berth::cli {
namespace {

struct ReplayInput {
  std::string name;
  simulate::Trace trace;
  core::Policy policy;
};

// Also sets the policy, whose defaults the manifests may give.
Result<simulate::Trace> ReadManifestTrace(const Variant& variant, core::Policy& policy) {
  const SimulateOptions& options = variant.options;
  Result<api::Manifests> manifests = jobs::ReadManifests(options.files, options.ns.empty() ? "default" : options.ns);
  if (!manifests) return std::unexpected(manifests.error());
  scheduler::VolcanoPolicy volcano([&](const std::string& warning) { manifests->warnings.push_back(warning); });
  if (manifests->volcano_config) volcano.PutConfig(*manifests->volcano_config);
  for (const api::Object& object : manifests->objects) volcano.Put(object);
  policy = variant.PolicyOver(volcano.Current().value_or(scheduler::Config{}).Over({}));
  return simulate::TraceOfManifests(*std::move(manifests), policy);
}

Result<simulate::Trace> ReadCsvTrace(const SimulateOptions& options) {
  if (options.jobs.empty()) return simulate::ReadOpenbTrace(options.nodes, options.pods);
  return simulate::ReadHelios(options.jobs, options.quotas);
}

Result<ReplayInput> ReadReplayInput(const Variant& variant) {
  core::Policy policy = variant.PolicyOver({});
  const bool from_manifests = !variant.options.files.empty();
  Result<simulate::Trace> trace = from_manifests ? ReadManifestTrace(variant, policy) : ReadCsvTrace(variant.options);
  if (!trace) return std::unexpected(trace.error());
  // The pods of a table name no scheduler, so they are for this one whatever it is called.
  if (!from_manifests) policy.scheduler_names = core::Policy().scheduler_names;
  if (trace->jobs.empty()) trace->warnings.emplace_back("the trace has no job");
  if (!variant.options.faults.empty()) {
    const Duration from = simulate::FromSeconds(variant.options.faults_from * 86'400);
    if (Result<> added = simulate::AddFaults(variant.options.faults, from, *trace); !added)
      return std::unexpected(added.error());
  }
  simulate::SpeedUp(*trace, variant.options.speedup);
  if (variant.partitioned) simulate::Partition(*trace);
  return ReplayInput{.name = variant.name, .trace = *std::move(trace), .policy = std::move(policy)};
}

Result<simulate::Replayed> PlayVariant(ReplayInput input, simulate::ReplayOptions options) {
  ProgressBar bar(input.name);
  options.policy = input.policy;
  options.progress = [&](double done) { bar.Show(done); };
  Result<simulate::History> history = simulate::Replay(input.trace, options);
  if (!history) return Fail(fmt::format("{}: {}", input.name, history.error().message));
  simulate::Summary summary = simulate::Summarise(input.trace, *history);
  return simulate::Replayed{.name = std::move(input.name),
                            .trace = std::move(input.trace),
                            .history = *std::move(history),
                            .summary = std::move(summary)};
}

void WarnOfStuckJobs(const simulate::Replayed& replay) {
  const auto& stuck = replay.history.stuck;
  if (stuck.empty()) return;
  const auto& [job, cause] = *stuck.begin();
  cmdline::ReportWarning(fmt::format("{}: job {}{} still waited at the end: {}", replay.name,
                                     replay.trace.jobs[job].name,
                                     stuck.size() > 1 ? fmt::format(" and {} more", stuck.size() - 1) : "", cause));
}

std::string ReplaysAsText(const std::vector<simulate::Replayed>& replays) {
  std::string text = TableAsText(OverviewTable(replays));
  for (const std::optional<simulate::Table>& table : {FaultTable(replays), EstimateTable(replays)}) {
    if (table) text += "\n" + TableAsText(*table);
  }
  for (const simulate::Table& table : WaitTables(replays)) text += "\n" + TableAsText(table);
  return text;
}

}  // namespace

int RunReplay(const SimulateOptions& options) {
  const Result<Duration> checkpoint = ParseDuration(options.checkpoint);
  if (!checkpoint) return cmdline::ReportFailure({"--checkpoint: " + checkpoint.error().message});
  const Result<Duration> startup = ParseDuration(options.startup);
  if (!startup) return cmdline::ReportFailure({"--startup: " + startup.error().message});
  if (*startup > std::chrono::days(1)) return cmdline::ReportFailure({"--startup: it is longer than a day"});
  const Result<std::vector<Variant>> variants = VariantsOf(options);
  if (!variants) return cmdline::ReportFailure(variants.error());

  // Everything is read first, so that a bad file does not cost a long run.
  std::vector<ReplayInput> inputs;
  std::set<std::string> warned;
  for (const Variant& variant : *variants) {
    Result<ReplayInput> input = ReadReplayInput(variant);
    if (!input) return cmdline::ReportFailure(input.error());
    for (const std::string& warning : input->trace.warnings) {
      if (warned.insert(warning).second) cmdline::ReportWarning(warning);
    }
    inputs.push_back(*std::move(input));
  }
  std::vector<simulate::Replayed> replays;
  for (ReplayInput& input : inputs) {
    Result<simulate::Replayed> played =
        PlayVariant(std::move(input), {.checkpoint = *checkpoint, .startup = *startup, .estimates = options.estimates});
    if (!played) return cmdline::ReportFailure(played.error());
    replays.push_back(*std::move(played));
    WarnOfStuckJobs(replays.back());
  }

  std::vector<OutputFile> files;
  if (!options.timeline.empty()) {
    files.push_back({.path = options.timeline, .text = TimelineCsv(replays.front().trace, replays.front().history)});
  }
  if (!options.report.empty())
    files.push_back({.path = options.report, .text = ReplaysAsHtml(replays, DescribeSource(options))});
  return WriteOutputs(files, options.output == "json" ? ReplaysAsJson(replays) : ReplaysAsText(replays));
}

}  // namespace berth::cli
