#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <cstring>
#include <fstream>

#include "model/usage/report.h"
#include "tools/cli/commands.h"
#include "tools/cli/usage_input.h"
#include "tools/cmdline/json_output.h"
#include "tools/cmdline/report.h"
#include "tools/cmdline/table.h"

namespace berth::cli {
namespace {

using Jobs = std::vector<usage::FinishedJob>;

struct HistoryOptions {
  UsageInput input;
  std::string quotas;
};

double Seconds(Duration span) { return std::chrono::duration<double>(span).count(); }

std::string HistoryAsJson(const Jobs& jobs) {
  nlohmann::ordered_json list = nlohmann::ordered_json::array();
  for (const auto& [ns, job] : jobs) {
    list.push_back({{"name", job->name},
                    {"namespace", ns},
                    {"queue", job->queue},
                    {"user", job->user},
                    {"model", job->model},
                    {"gpus", static_cast<double>(job->gpus) / 1000},
                    {"submitted", FormatTime(job->submitted)},
                    {"started", FormatTime(job->started)},
                    {"ended", FormatTime(job->ended)},
                    {"ranSeconds", Seconds(job->ran)},
                    {"outcome", usage::NameOf(job->outcome)}});
  }
  return cmdline::JsonText(nlohmann::ordered_json{{"jobs", list}});
}

Rows TableOf(const Jobs& jobs) {
  Rows rows = {{"NAMESPACE", "JOB", "QUEUE", "USER", "GPUS", "MODEL", "SUBMITTED", "WAITED", "RAN", "OUTCOME"}};
  const auto span = [](Duration length) { return FormatDuration(std::chrono::round<std::chrono::seconds>(length)); };
  for (const auto& [ns, job] : jobs) {
    rows.push_back({ns, job->name, job->queue, job->user, fmt::format("{}", static_cast<double>(job->gpus) / 1000),
                    job->model, FormatTime(job->submitted), span(job->started - job->submitted), span(job->ran),
                    std::string(usage::NameOf(job->outcome))});
  }
  return rows;
}

// In the form of Helios, whose job_id is unique.
Rows TraceOf(const Jobs& jobs) {
  Rows rows = {
      {"job_id", "vc", "user", "gpu_num", "gpu_model", "submit_time", "start_time", "end_time", "duration", "state"}};
  StringTable<int> uses;
  for (const auto& [ns, job] : jobs) {
    const std::string name = ns + "/" + job->name;
    const int use = ++uses[name];
    rows.push_back({use == 1 ? name : fmt::format("{}:{}", name, use), job->queue, job->user,
                    std::to_string(job->whole_gpus()), job->model, FormatTime(job->submitted), FormatTime(job->started),
                    FormatTime(job->ended), fmt::format("{:.1f}", Seconds(job->ran)),
                    std::string(usage::NameOf(job->outcome))});
  }
  return rows;
}

// Each queue that has a job, with its latest fair share. That is split between models as its jobs' time was.
Rows QuotasOf(const usage::Records& records, const Jobs& jobs) {
  StringMap<double> shares;
  for (const usage::DayOfNamespace& each : usage::DaysIn(records)) {
    for (const auto& [queue, share] : each.day->fair_shares) shares[queue] = static_cast<double>(share) / 1000;
  }
  const bool by_model = std::ranges::none_of(jobs, [](const auto& each) { return each.job->model == "unknown"; });
  struct Fleet {
    StringMap<double> time_by_queue;
    int64_t largest_job = 0;
  };
  StringMap<Fleet> fleets;
  StringMap<double> time_by_queue;
  for (const auto& [ns, job] : jobs) {
    Fleet& fleet = fleets[by_model ? job->model : ""];
    const double time = 1 + (static_cast<double>(job->gpus) * Seconds(job->ran));
    fleet.time_by_queue[job->queue] += time;
    fleet.largest_job = std::max(fleet.largest_job, job->whole_gpus());
    time_by_queue[job->queue] += time;
  }
  constexpr int64_t kGpusOnANode = 8;
  Rows rows = {{"vc", "nodes", "gpus", "gpu_model"}};
  for (const auto& [model, fleet] : fleets) {
    int64_t total = 0;
    int64_t nodes = 0;
    for (const auto& [queue, time] : fleet.time_by_queue) {
      const int64_t gpus = std::llround(shares[queue] * time / time_by_queue[queue]);
      // Rounding each queue up by itself would make a larger cluster.
      total += gpus;
      if (queue == fleet.time_by_queue.rbegin()->first) total = std::max(total, fleet.largest_job);
      const int64_t more = ((total + kGpusOnANode - 1) / kGpusOnANode) - nodes;
      nodes += more;
      rows.push_back({queue, std::to_string(more), std::to_string(gpus), model});
    }
  }
  return rows;
}

int RunHistory(const HistoryOptions& options) {
  const Result<UsageInput::Period> period = options.input.ReadPeriod();
  if (!period) {
    cmdline::ReportFailure(period.error());
    return cmdline::kExitUsage;
  }
  const Result<usage::Records> records = options.input.Load();
  if (!records) return cmdline::ReportFailure(records.error());
  Jobs jobs = usage::JobsIn(*records);
  std::erase_if(jobs,
                [&](const auto& each) { return each.job->ended < period->since || each.job->ended > period->until; });
  std::ranges::stable_sort(jobs, {}, [](const usage::FinishedJob& each) { return each.job->submitted; });
  if (!options.quotas.empty()) {
    std::ofstream file(options.quotas);
    file << AsCsv(QuotasOf(*records, jobs)) << std::flush;
    if (!file)
      return cmdline::ReportFailure(Error{.message = fmt::format("{}: {}", options.quotas, std::strerror(errno))});
  }
  if (options.input.output == "json") return cmdline::Print(HistoryAsJson(jobs));
  return cmdline::Print(options.input.output == "csv" ? AsCsv(TraceOf(jobs)) : AsTable(TableOf(jobs)));
}

}  // namespace

void AddHistory(cmdline::Command berth) {
  cmdline::Command command = berth.Add("history", "List finished jobs; as CSV, they are a trace for berth simulate");
  HistoryOptions& options = command.Runs(RunHistory);
  command.Option("--quotas", options.quotas, "Also write their queues' shares, for berth simulate").Takes("OUT.csv");
  options.input.AddTo(command);
  command.Examples({"berth history --since 7d", "berth history --since 2030-01 --quotas quotas.csv -o csv > jobs.csv"});
}

}  // namespace berth::cli
