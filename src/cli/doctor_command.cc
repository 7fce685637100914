#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "cmdline/kube_flags.h"
#include "cmdline/report.h"
#include "doctor/doctor.h"

namespace berth::cli {
namespace {

struct DoctorOptions {
  cmdline::KubeFlags kube;
  std::string service_account;
  std::string output = "text";
};

std::string_view LevelOf(const doctor::Finding& finding) {
  static constexpr std::array<std::string_view, 5> kLevels = {"ok", "note", "unknown", "warning", "problem"};
  return kLevels.at(std::to_underlying(finding.level));
}

void PrintFindings(const doctor::Findings& findings) {
  for (const doctor::Finding& each : findings) {
    fmt::print("{:<8} {}\n", LevelOf(each), cmdline::Printable(each.message));
    if (!each.advice.empty()) fmt::print("{:<8}   {}\n", "", cmdline::Printable(each.advice));
  }
}

void PrintFindingsAsJson(const doctor::Findings& findings) {
  nlohmann::json list = nlohmann::json::array();
  for (const doctor::Finding& each : findings) {
    list.push_back(
        {{"check", each.check}, {"level", LevelOf(each)}, {"message", each.message}, {"advice", each.advice}});
  }
  fmt::print("{}\n",
             nlohmann::json({{"findings", list}}).dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

int RunDoctor(const DoctorOptions& options) {
  if (!options.service_account.empty() && SplitAt(options.service_account, '/').size() != 2) {
    return cmdline::ReportFailure({fmt::format("--service-account {}: not NAMESPACE/NAME", options.service_account)});
  }
  const Result<kube::Config> cluster = options.kube.Load();
  if (!cluster) return cmdline::ReportFailure(cluster.error());
  Result<kube::Client> client = kube::Client::Connect(*cluster);
  if (!client) return cmdline::ReportFailure(client.error());
  const Result<doctor::Findings> findings = doctor::Examine(*client, options.service_account);
  if (!findings) return cmdline::ReportFailure(findings.error());
  options.output == "json" ? PrintFindingsAsJson(*findings) : PrintFindings(*findings);
  const bool problems = std::ranges::count(*findings, doctor::Finding::Level::kProblem, &doctor::Finding::level) > 0;
  return problems ? cmdline::kExitFailure : cmdline::kExitSuccess;
}

}  // namespace

void AddDoctor(cmdline::Command berth) {
  cmdline::Command command =
      berth.Add("doctor", "Check a cluster for what stands in berth's way; exits with 1 on a problem");
  DoctorOptions& options = command.Runs(RunDoctor);
  options.kube.AddTo(command);
  command.Option("--service-account", options.service_account, "Check this account's permissions in place of your own")
      .Takes("NAMESPACE/NAME");
  command.Option("-o,--output", options.output, "The output format").OneOf({"text", "json"});
}

}  // namespace berth::cli
