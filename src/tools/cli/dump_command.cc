#include "tools/cli/commands.h"
#include "tools/cmdline/kube_flags.h"
#include "tools/cmdline/report.h"
#include "tools/cmdline/table.h"
#include "tools/why/capture.h"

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
