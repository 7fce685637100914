#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "tools/cli/commands.h"
#include "tools/cmdline/json_output.h"
#include "tools/cmdline/kube_flags.h"
#include "tools/cmdline/report.h"
#include "tools/cmdline/table.h"
#include "tools/doctor/doctor.h"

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

std::string FindingsAsText(const doctor::Findings& findings) {
  using cmdline::Colour;
  static constexpr std::array kColours = {Colour::kGreen, Colour::kNone, Colour::kYellow, Colour::kYellow,
                                          Colour::kRed};
  cmdline::Table table;
  for (const doctor::Finding& each : findings) {
    table.Add({{std::string(LevelOf(each)), kColours.at(std::to_underlying(each.level))}, each.message});
    if (!each.advice.empty()) table.Add({"", "  " + each.advice});
  }
  return table.Text();
}

std::string FindingsAsJson(const doctor::Findings& findings) {
  nlohmann::json list = nlohmann::json::array();
  for (const doctor::Finding& each : findings) {
    list.push_back(
        {{"check", each.check}, {"level", LevelOf(each)}, {"message", each.message}, {"advice", each.advice}});
  }
  return cmdline::JsonText(nlohmann::json{{"findings", list}});
}

int RunDoctor(const DoctorOptions& options) {
  if (!options.service_account.empty() && SplitAt(options.service_account, '/').size() != 2) {
    return cmdline::ReportFailure({fmt::format("--service-account {}: not NAMESPACE/NAME", options.service_account)});
  }
  Result<kube::Client> client = options.kube.Connect();
  if (!client) return cmdline::ReportFailure(client.error());
  const Result<doctor::Findings> findings = doctor::Examine(*client, options.service_account);
  if (!findings) return cmdline::ReportFailure(findings.error());
  const int status = cmdline::Print(options.output == "json" ? FindingsAsJson(*findings) : FindingsAsText(*findings));
  const bool problems = std::ranges::count(*findings, doctor::Finding::Level::kProblem, &doctor::Finding::level) > 0;
  return problems ? cmdline::kExitFailure : status;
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
