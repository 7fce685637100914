#include "cli/commands.h"
#include "cmdline/kube_flags.h"
#include "cmdline/report.h"
#include "cmdline/table.h"
#include "inspect/capture.h"

namespace berth::cli {
namespace {

struct DumpOptions {
  cmdline::KubeFlags kube;
  std::string output = "json";
};

int RunDump(const DumpOptions& options) {
  Result<kube::Client> client = options.kube.Connect();
  const Result<std::string> dump = client ? inspect::Dump(*client) : std::unexpected(client.error());
  return dump ? cmdline::Print(*dump) : cmdline::ReportFailure(dump.error());
}

}  // namespace

void AddDump(cmdline::Command berth) {
  cmdline::Command command =
      berth.Add("dump", "Print all that the scheduler sees, without secrets or environment values");
  DumpOptions& options = command.Runs(RunDump);
  options.kube.AddTo(command);
  command.Option("-o,--output", options.output, "The output format").OneOf({"json"});
  command.Examples({"berth dump > now.json", "berth plan -f now.json -f job.yaml"});
}

}  // namespace berth::cli
