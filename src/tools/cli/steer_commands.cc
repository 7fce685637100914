#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>

#include "tools/cli/commands.h"
#include "tools/cmdline/json_output.h"
#include "tools/cmdline/kube_flags.h"
#include "tools/cmdline/report.h"
#include "tools/cmdline/table.h"
#include "tools/jobs/steer.h"
#include "tools/why/consult.h"

namespace berth::cli {
namespace {

using workloads::Job;

struct SteerOptions {
  cmdline::KubeFlags kube;
  std::vector<std::string> targets;
  std::string output = "text";
  bool stop = false;
  std::string queue;
  std::string priority_class;

  void AddTo(cmdline::Command command) {
    command.Option("target", targets, "job/NAME for a job of any kind, or KIND/NAME").Takes("KIND/NAME").Required();
    kube.AddTo(command);
    kube.AddNamespaceTo(command);
    command.Option("-o,--output", output, "The output format").OneOf({"text", "json"});
  }
};

// Does nothing unless every target is found, and then goes on past those that fail.
int Steer(const SteerOptions& options, const std::function<Result<std::string>(kube::Client&, const Job&)>& act) {
  const Result<kube::Config> cluster = options.kube.Load();
  Result<kube::Client> client = cluster ? kube::Client::Connect(*cluster) : std::unexpected(cluster.error());
  Result<std::vector<Job>> jobs = client ? workloads::ListJobs(*client, cluster->ns) : std::unexpected(client.error());
  if (!jobs) return cmdline::ReportFailure(jobs.error());
  std::vector<const Job*> chosen;
  for (const std::string& target : options.targets) {
    const Result<const Job*> job = workloads::FindJob(*jobs, target, cluster->ns);
    if (!job) return cmdline::ReportFailure(job.error());
    if (std::ranges::count(chosen, *job) == 0) chosen.push_back(*job);
  }
  // The scheduler may answer to default-scheduler too.
  if (!std::ranges::all_of(chosen, &Job::ours)) {
    if (const Result<inquiry::Reply> reply = inspect::Consult(*client, {.ns = cluster->ns})) {
      for (Job& job : *jobs) job.scheduler_names = reply->view.scheduler_names;
    }
  }
  int status = cmdline::kExitSuccess;
  std::string text;
  nlohmann::ordered_json results = nlohmann::ordered_json::array();
  for (const Job* job : chosen) {
    const Result<std::string> done = act(*client, *job);
    if (!done) {
      status = cmdline::ReportFailure(done.error());
      continue;
    }
    text += cmdline::Printable(job->title() + " " + *done) + "\n";
    results.push_back(
        {{"name", job->top.meta.name}, {"namespace", job->top.meta.ns}, {"kind", job->top.kind}, {"result", *done}});
  }
  if (options.output == "json") text = cmdline::JsonText(nlohmann::ordered_json{{"jobs", results}});
  return std::max(status, cmdline::Print(text));
}

int RunHold(const SteerOptions& options) {
  return Steer(options,
               [&](kube::Client& client, const Job& job) { return workloads::Hold(client, job, options.stop); });
}

int RunRelease(const SteerOptions& options) { return Steer(options, workloads::Release); }

int RunCancel(const SteerOptions& options) { return Steer(options, workloads::Cancel); }

int RunMove(const SteerOptions& options) {
  if (options.queue.empty() == options.priority_class.empty()) {
    cmdline::ReportFailure({"give either --queue or --priority-class"});
    return cmdline::kExitUsage;
  }
  return Steer(options, [&](kube::Client& client, const Job& job) {
    return options.queue.empty() ? workloads::SetPriorityClass(client, job, options.priority_class)
                                 : workloads::MoveToQueue(client, job, options.queue);
  });
}

}  // namespace

void AddSteering(cmdline::Command berth) {
  cmdline::Command hold = berth.Add("hold", "Keep a job from starting; it keeps its place in line");
  SteerOptions& holding = hold.Runs(RunHold);
  holding.AddTo(hold);
  hold.Switch("--stop", holding.stop, "Also stop its running pods, which loses what they have not saved");
  hold.Examples({"berth hold job/train", "berth hold job/train --stop"});

  cmdline::Command release = berth.Add("release", "Let a held, suspended or aborted job start");
  release.Runs(RunRelease).AddTo(release);
  release.Examples({"berth release job/train"});

  cmdline::Command cancel = berth.Add("cancel", "Delete a job and its pods");
  cancel.Runs(RunCancel).AddTo(cancel);
  cancel.Examples({"berth cancel job/train", "berth cancel vcjob/sweep-1 rayjob/tune"});

  cmdline::Command move = berth.Add("move", "Move a waiting job to another queue, or change a job's priority");
  SteerOptions& moving = move.Runs(RunMove);
  moving.AddTo(move);
  move.Option("--queue", moving.queue, "The queue to move it to").Takes("NAME");
  move.Option("--priority-class", moving.priority_class, "The PriorityClass whose priority it is to have")
      .Takes("NAME");
  move.Examples({"berth move job/train --queue research", "berth move job/train --priority-class urgent"});
}

}  // namespace berth::cli
