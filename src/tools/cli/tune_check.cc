#include "tools/cli/tune_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "agent/tuning/check.h"
#include "agent/tuning/latency.h"
#include "model/tuning/profile_files.h"
#include "tools/cmdline/report.h"

namespace berth::cli {
namespace {

struct TuneCheckOptions {
  std::vector<std::string> files;
  std::string root = "/";
  std::string kubelet_root = agent::Host().kubelet_root;
  agent::TuningOptions tuning;
  std::string output = "text";
  std::string tool;
  std::string duration = "1m";
  int limit_us = 20;
};

struct TuneCheckResult {
  agent::Findings findings;
  std::optional<agent::Latencies> latencies;
  int limit_us = 0;

  [[nodiscard]] auto Count(agent::Finding::Verdict verdict) const {
    return std::ranges::count(findings.all, verdict, &agent::Finding::verdict);
  }
  [[nodiscard]] bool too_slow() const { return latencies && latencies->most > limit_us; }
  [[nodiscard]] bool passed() const { return Count(agent::Finding::Verdict::kDiffers) == 0 && !too_slow(); }
};

std::string_view WordFor(const agent::Finding& finding) {
  constexpr std::array<std::string_view, 3> kWords = {"unavailable", "ok", "differs"};
  return kWords.at(std::to_underlying(finding.verdict));
}

std::string TuneCheckAsText(const TuneCheckResult& result) {
  using Verdict = agent::Finding::Verdict;
  std::string text;
  for (const agent::Finding& each : result.findings.all) {
    const std::string values =
        each.verdict == Verdict::kOk ? each.actual : fmt::format("{}; wanted {}", each.actual, each.wanted);
    text += cmdline::Printable(fmt::format("{:<11} {}: {}", WordFor(each), each.setting, values)) + "\n";
  }
  text += fmt::format("\n{} ok, {} differ, {} unavailable\n", result.Count(Verdict::kOk),
                      result.Count(Verdict::kDiffers), result.Count(Verdict::kUnavailable));
  if (!result.latencies) return text;
  return text + fmt::format("\n{}the greatest latency is {} us, {} the limit\n",
                            DrawHistogram(*result.latencies, result.limit_us), result.latencies->most,
                            result.too_slow() ? "above" : "within");
}

std::string TuneCheckAsJson(const TuneCheckResult& result) {
  nlohmann::json out;
  out["passed"] = result.passed();
  for (const agent::Finding& each : result.findings.all) {
    nlohmann::json& row = out["settings"].emplace_back();
    row["setting"] = each.setting;
    row["wanted"] = each.wanted;
    row["actual"] = each.actual;
    row["status"] = WordFor(each);
  }
  if (result.latencies) {
    nlohmann::json& latency = out["latency"];
    latency["limitMicroseconds"] = result.limit_us;
    latency["maxMicroseconds"] = result.latencies->most;
    for (const auto& [microseconds, samples] : result.latencies->samples) {
      nlohmann::json& row = latency["histogram"].emplace_back();
      row["microseconds"] = microseconds;
      row["samples"] = samples;
    }
  }
  return out.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

Result<TuneCheckResult> CheckThisNode(const TuneCheckOptions& options) {
  const Result<Duration> span = ParseDuration(options.duration);
  if (!span || *span == Duration::zero())
    return Fail(fmt::format("--duration {}: must be a time such as 30s or 12h", options.duration));
  std::vector<std::string> warnings;
  const Result<tuning::NodeTuning> wanted = tuning::ReadNodeTuning(options.files, warnings);
  if (!wanted) return std::unexpected(wanted.error());
  const std::optional<tuning::Profile>& profile = wanted->profile;
  if (!profile && !options.tool.empty())
    return Fail("--latency measures isolated CPUs, which takes a PerformanceProfile");
  std::error_code error;
  const agent::System system{
      .host = {.root = std::filesystem::canonical(options.root, error), .kubelet_root = options.kubelet_root}};
  if (error) return Fail(fmt::format("--host-root {}: {}", options.root, error.message()));
  Result<machine::Machine> machine = machine::Discover(system.host.root);
  if (!machine) return std::unexpected(machine.error());
  Result<agent::Findings> findings = CheckHost(system, options.tuning, *wanted, system.HardwareOf(*std::move(machine)));
  if (!findings) return std::unexpected(findings.error());
  for (const std::string& warning : warnings) cmdline::ReportWarning(warning);
  for (const std::string& warning : findings->warnings) cmdline::ReportWarning(warning);

  TuneCheckResult result{.findings = *std::move(findings), .limit_us = options.limit_us};
  if (options.tool.empty()) return result;
  Result<agent::Latencies> latencies =
      MeasureLatency(system, options.tool, profile->isolated, *profile->reserved.begin(), *span);
  if (!latencies) return std::unexpected(latencies.error());
  result.latencies = *std::move(latencies);
  return result;
}

int RunTuneCheck(const TuneCheckOptions& options) {
  const Result<TuneCheckResult> result = CheckThisNode(options);
  if (!result) return cmdline::ReportFailure(result.error());
  fmt::print("{}", options.output == "json" ? TuneCheckAsJson(*result) : TuneCheckAsText(*result));
  return result->passed() ? cmdline::kExitSuccess : cmdline::kExitFailure;
}

}  // namespace

void AddTuneCheck(cmdline::Command tune) {
  cmdline::Command command = tune.Add("check", "Compare this node with a profile, setting by setting; changes nothing");
  TuneCheckOptions& options = command.Runs(RunTuneCheck);
  command.Option("-f,--filename", options.files, "The profile, or - for standard input").Takes("FILE").Required();
  command.Option("-o,--output", options.output, "The output format").OneOf({"text", "json"});
  command.Option("--latency", options.tool, "Also measure the isolated CPUs, which should be idle")
      .OneOf({"cyclictest", "oslat"});
  command.Option("--duration", options.duration, "How long to measure").Takes("TIME").ShowDefault();
  command.Option("--limit", options.limit_us, "The greatest latency that passes")
      .Takes("MICROSECONDS")
      .Within(1, 1e9)
      .ShowDefault();
  command.Option("--host-root", options.root, "Where the node's / is mounted").Takes("FOLDER").ShowDefault();
  command.Option("--kubelet-root", options.kubelet_root, "As the agent's paths.kubelet").Takes("FOLDER");
  command.Option("--kubelet-unit", options.tuning.kubelet_unit, "As the agent's tuning.kubeletUnit").Takes("UNIT");
  command.Option("--kubelet-config-dir", options.tuning.kubelet_config_dir, "As the agent's tuning.kubeletConfigDir")
      .Takes("FOLDER");
  command.Examples({"kubectl get performanceprofile realtime -o yaml | berth tune check -f - --latency cyclictest"});
}

}  // namespace berth::cli
