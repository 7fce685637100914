#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <list>
#include <nlohmann/json.hpp>
#include <utility>

#include "k8s/api/decode.h"
#include "k8s/client/watcher.h"
#include "k8s/runtime/collections.h"
#include "tools/cli/commands.h"
#include "tools/cmdline/json_output.h"
#include "tools/cmdline/kube_flags.h"
#include "tools/cmdline/report.h"
#include "tools/cmdline/table.h"
#include "tools/jobs/rows.h"
#include "tools/why/answer.h"
#include "tools/why/consult.h"

namespace berth::cli {
namespace {

using JobRows = std::vector<workloads::Row>;

struct JobsOptions {
  cmdline::KubeFlags kube;
  bool all_namespaces = false;
  bool watch = false;
  std::string queue;
  std::string user;
  std::string state;
  std::string output = "text";
};

// The queue that each namespace names, as far as the caller may read that.
StringMap<std::string> QueuesOfNamespaces(kube::Client& client, const std::string& ns) {
  StringMap<std::string> queues;
  const auto note = [&](api::Json object) {
    const api::Meta meta = api::DecodeMeta(object["metadata"], "");
    if (const std::string_view queue = workload::QueueNamedBy(meta); !queue.empty()) queues[meta.name] = queue;
  };
  const kube::Resource namespaces{"v1", "namespaces"};
  api::JsonParser parser;
  if (ns.empty()) {
    (void)client.List(namespaces, {.metadata_only = true}, note);
  } else if (const kube::Reply reply = client.Call({.path = namespaces.Path("", ns)}); reply.ok()) {
    if (const Result<api::Json> object = parser.Parse(reply.body)) note(*object);
  }
  return queues;
}

// `warned` is the last warning, which is not repeated.
Result<JobRows> ReadRows(kube::Client& client, const std::string& ns, const JobsOptions& options, std::string& warned) {
  const Result<std::vector<workloads::Job>> jobs = workloads::ListJobs(client, ns);
  if (!jobs && ns.empty() && inspect::IsForbidden(jobs.error()))
    return Fail("you may not list the pods of every namespace; name one of yours with -n");
  if (!jobs) return std::unexpected(jobs.error());
  if (jobs->empty()) return JobRows();
  const Result<inquiry::Reply> reply = inspect::Consult(client, {.ns = ns});
  if (!reply && std::exchange(warned, reply.error().message) != reply.error().message)
    cmdline::ReportWarning("only the first 20 places of a queue are known, since " + warned);
  JobRows rows = workloads::RowsOf(*jobs, reply ? &reply->view : nullptr, QueuesOfNamespaces(client, ns));
  const auto differs = [](const std::string& wanted, const std::string& is) { return !wanted.empty() && wanted != is; };
  std::erase_if(rows, [&](const workloads::Row& row) {
    return differs(options.queue, row.queue) || differs(options.user, row.user) || differs(options.state, row.state);
  });
  return rows;
}

std::string RowsAsJson(const JobRows& rows) {
  nlohmann::ordered_json list = nlohmann::ordered_json::array();
  for (const workloads::Row& row : rows) {
    nlohmann::ordered_json job = {{"name", row.name},
                                  {"namespace", row.ns},
                                  {"kind", row.kind},
                                  {"apiVersion", row.api_version},
                                  {"queue", row.queue},
                                  {"user", row.user},
                                  {"state", row.state},
                                  {"reason", row.reason},
                                  {"gpus", row.gpus},
                                  {"pods", row.pods},
                                  {"runningPods", row.running_pods},
                                  {"created", FormatTime(row.created)}};
    if (row.place > 0) job["place"] = row.place;
    if (row.estimated_start) job["estimatedStart"] = FormatTime(*row.estimated_start);
    list.push_back(std::move(job));
  }
  return cmdline::JsonText(nlohmann::ordered_json{{"jobs", list}});
}

// The lines of the first `count` rows. The others only set the widths of the columns.
std::string RowsAsText(const JobRows& rows, size_t count, bool with_heading, const JobsOptions& options, Instant now) {
  using cmdline::Colour;
  std::vector<std::string> heading = {"NAME", "KIND",  "QUEUE", "USER", "STATE", "GPUS",
                                      "PODS", "PLACE", "START", "AGE",  "REASON"};
  if (options.all_namespaces) heading.insert(heading.begin(), "NAMESPACE");
  cmdline::Table table(heading);
  for (const workloads::Row& row : rows) {
    const bool waits = row.state == "Waiting" || row.state == "Held";
    std::vector<cmdline::Table::Cell> cells = {
        row.name,
        row.api_version.starts_with("batch.volcano.sh/") ? "VolcanoJob" : row.kind,
        row.queue,
        row.user,
        {row.state, waits                    ? Colour::kYellow
                    : row.state == "Running" ? Colour::kGreen
                                             : Colour::kNone},
        std::to_string(row.gpus),
        fmt::format("{}/{}", row.running_pods, row.pods),
        row.place > 0 ? std::to_string(row.place) : "-",
        row.estimated_start ? "in " + inspect::Age(*row.estimated_start - now) : "-",
        inspect::Age(now - row.created),
        row.reason};
    if (options.all_namespaces) cells.insert(cells.begin(), row.ns);
    table.Add(std::move(cells));
  }
  std::string text = table.Text();
  size_t end = 0;
  for (size_t line = 0; line <= count; ++line) end = text.find('\n', end) + 1;
  text.resize(end);
  return with_heading ? text : text.substr(text.find('\n') + 1);
}

// Those of `now` that are new or differ, and those of `before` that have gone.
JobRows ChangesBetween(const JobRows& before, const JobRows& now) {
  const auto key = [](const workloads::Row& row) {
    return fmt::format("{}/{}/{}/{}", row.ns, row.name, row.kind, row.api_version);
  };
  StringMap<workloads::Row> known;
  for (const workloads::Row& row : before) known[key(row)] = row;
  JobRows changes;
  for (const workloads::Row& row : now) {
    const auto old = known.extract(key(row));
    if (old.empty() || old.mapped() != row) changes.push_back(row);
  }
  for (auto& [name, row] : known) {
    row.state = "Gone";
    row.reason.clear();
    row.place = 0;
    row.running_pods = 0;
    row.estimated_start.reset();
    changes.push_back(std::move(row));
  }
  return changes;
}

// Lists again when a watch shows a change, and now and then for the places, which other namespaces' jobs change.
int WatchJobs(kube::Client& client, const std::string& ns, const JobsOptions& options, JobRows shown,
              std::string& warned) {
  constexpr Duration kLeastRest = std::chrono::seconds(1);
  constexpr Duration kLongestRest = std::chrono::seconds(30);
  kube::EventLoop& loop = client.loop();
  bool changed = true;
  std::list<kube::Watcher> watchers;
  for (const live::Collection& each : {live::Pods(), live::PodGroups(), live::VolcanoJobs(), live::BatchJobs()}) {
    watchers.emplace_back(loop, client.transport(),
                          kube::Resource{std::string(each.versions.front()), std::string(each.plural)},
                          kube::Selection{.ns = ns, .metadata_only = true},
                          kube::WatchCallbacks{.put = [&](api::Json) { changed = true; },
                                               .erase = [&](const api::Ref&) { changed = true; }});
  }
  for (Duration rest = kLeastRest;;) {
    bool rested = false;
    bool overdue = false;
    const kube::Handle shortest = loop.After(rest, [&] { rested = true; });
    const kube::Handle longest = loop.After(kLongestRest, [&] { overdue = true; });
    loop.RunUntil([&] { return rested && (changed || overdue); });
    changed = false;
    const Duration began = loop.Elapsed();
    Result<JobRows> rows = ReadRows(client, ns, options, warned);
    rest = std::clamp(4 * (loop.Elapsed() - began), kLeastRest, kLongestRest);
    if (!rows) {
      if (std::exchange(warned, rows.error().message) != rows.error().message) cmdline::ReportWarning(warned);
      changed = true;
      continue;
    }
    JobRows changes = ChangesBetween(shown, *rows);
    shown = *std::move(rows);
    const size_t count = changes.size();
    if (count == 0) continue;
    if (options.output != "json") changes.insert(changes.end(), shown.begin(), shown.end());
    const std::string text =
        options.output == "json" ? RowsAsJson(changes) : RowsAsText(changes, count, false, options, loop.Now());
    if (const int status = cmdline::Print(text); status != cmdline::kExitSuccess) return status;
  }
}

int RunJobs(const JobsOptions& options) {
  const Result<kube::Config> cluster = options.kube.Load();
  Result<kube::Client> client = cluster ? kube::Client::Connect(*cluster) : std::unexpected(cluster.error());
  if (!client) return cmdline::ReportFailure(client.error());
  const std::string ns = options.all_namespaces ? "" : cluster->ns;
  std::string warned;
  Result<JobRows> rows = ReadRows(*client, ns, options, warned);
  if (!rows) return cmdline::ReportFailure(rows.error());
  const int status =
      cmdline::Print(options.output == "json" ? RowsAsJson(*rows)
                                              : RowsAsText(*rows, rows->size(), true, options, client->loop().Now()));
  return options.watch && status == cmdline::kExitSuccess ? WatchJobs(*client, ns, options, *std::move(rows), warned)
                                                          : status;
}

}  // namespace

void AddJobs(cmdline::Command berth) {
  cmdline::Command command =
      berth.Add("jobs", "List jobs of every kind, with their state, place in line and estimated start");
  JobsOptions& options = command.Runs(RunJobs);
  options.kube.AddTo(command);
  options.kube.AddNamespaceTo(command);
  command.Switch("-A,--all-namespaces", options.all_namespaces, "List the jobs of every namespace");
  command.Option("--queue", options.queue, "Only the jobs in this queue").Takes("NAME");
  command.Option("--user", options.user, "Only this user's jobs").Takes("NAME");
  command.Option("--state", options.state, "Only the jobs in this state")
      .OneOf({"Running", "Starting", "Waiting", "Held", "Terminating", "Finished"});
  command.Switch("-w,--watch", options.watch, "Go on, and print each job again when it changes");
  command.Option("-o,--output", options.output, "The output format").OneOf({"text", "json"});
  command.Examples({"berth jobs", "berth jobs --state Waiting --watch", "berth jobs -A -o json"});
}

}  // namespace berth::cli
