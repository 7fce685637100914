#include <fmt/format.h>

#include "tools/cli/cluster_input.h"
#include "tools/cli/commands.h"
#include "tools/cli/why_output.h"
#include "tools/cmdline/report.h"
#include "tools/cmdline/table.h"
#include "tools/why/live_answer.h"

namespace berth::cli {
namespace {

struct WhyOptions {
  ClusterInput input;
  // "pod/NAME", or "pod" and "NAME".
  std::vector<std::string> target;
  std::string output = "text";
};

Result<inspect::Answer> AskFiles(const WhyOptions& options, const std::string& text) {
  const std::string& ns = options.input.kube.ns;
  const Result<inspect::Target> target = inspect::ParseTarget(text, ns.empty() ? "default" : ns);
  const Result<inspect::Snapshot> snapshot = target ? options.input.Load(false) : std::unexpected(target.error());
  if (!snapshot) return std::unexpected(snapshot.error());
  std::optional<inspect::Answer> answer = inspect::AnswerFromEngine(*snapshot, *target);
  if (!answer) return Fail("the files have no " + target->Describe());
  return *std::move(answer);
}

Result<inspect::Answer> AskCluster(const WhyOptions& options, const std::string& text) {
  const Result<kube::Config> cluster = options.input.kube.Load();
  const Result<inspect::Target> target =
      cluster ? inspect::ParseTarget(text, cluster->ns) : std::unexpected(cluster.error());
  Result<kube::Client> client = target ? kube::Client::Connect(*cluster) : std::unexpected(target.error());
  if (!client) return std::unexpected(client.error());
  return inspect::AnswerFromCluster(*client, *target, options.input.config, cmdline::ReportWarning);
}

int RunWhy(const WhyOptions& options) {
  const std::string text = fmt::to_string(fmt::join(options.target, "/"));
  const Result<inspect::Answer> answer =
      options.input.files.empty() ? AskCluster(options, text) : AskFiles(options, text);
  if (!answer) return cmdline::ReportFailure(answer.error());
  const Instant now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
  return cmdline::Print(options.output == "json" ? AnswerAsJson(*answer) : AnswerAsText(*answer, now));
}

}  // namespace

void AddWhy(cmdline::Command berth) {
  cmdline::Command command =
      berth.Add("why", "Say why a pod or a job waits or was evicted, and what would let it start");
  WhyOptions& options = command.Runs(RunWhy);
  command.Option("target", options.target, "pod/NAME, or job/NAME for a workload or group of any kind")
      .Takes("KIND/NAME")
      .Required();
  command.Option("-f,--filename", options.input.files, "Ask a dump or manifests, and not the cluster")
      .Takes("FILE")
      .OneAtATime();
  options.input.AddTo(command);
  command.Option("-o,--output", options.output, "The output format").OneOf({"text", "json"});
  command.Examples(
      {"berth why job/train -n research", "berth why pod/train-worker-0 -o json", "berth why job/train -f dump.json"});
}

}  // namespace berth::cli
