#include "tools/simulate/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "tools/simulate/csv.h"
#include "tools/simulate/meter.h"

namespace berth::simulate {
namespace {

double Ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

// All its figures are zero if it is empty.
class Sample {
 public:
  explicit Sample(std::vector<double> values) : values_(std::move(values)) { std::ranges::sort(values_); }

  [[nodiscard]] double mean() const {
    return Ratio(std::accumulate(values_.begin(), values_.end(), 0.0), static_cast<double>(values_.size()));
  }
  [[nodiscard]] double Percentile(size_t percent) const {
    return values_.empty() ? 0 : values_[(((values_.size() * percent) + 99) / 100) - 1];
  }

 private:
  std::vector<double> values_;
};

struct JobWait {
  // Absent if it never started.
  std::optional<Duration> start;
  double first = 0;
  double total = 0;
  bool known = true;
  bool left_waiting = false;
};

// Leaving out a job that never starts, or counting it only to the end, would reward a policy for starving it.
Duration HorizonOf(const History& history) { return history.end + kLastChance; }

std::vector<JobWait> WaitsOfJobs(const Trace& trace, const History& history) {
  std::vector<JobWait> waits(trace.jobs.size());
  for (const Run& run : history.runs) waits[run.job].start = waits[run.job].start.value_or(run.start);
  for (const Wait& wait : history.waits) waits[wait.job].total += ToSeconds(wait.end - wait.start);
  for (size_t i = 0; i < waits.size(); ++i) {
    JobWait& wait = waits[i];
    wait.first = ToSeconds(wait.start.value_or(HorizonOf(history)) - trace.jobs[i].arrival);
    wait.known = !trace.jobs[i].began_before;
    wait.left_waiting = history.stuck.contains(i);
    if (wait.left_waiting) wait.total += ToSeconds(kLastChance);
  }
  return waits;
}

WaitFigures FiguresOf(const std::vector<const JobWait*>& waits) {
  WaitFigures figures{.jobs = waits.size()};
  std::vector<double> firsts;
  std::vector<double> totals;
  for (const JobWait* wait : waits) {
    figures.started += wait->start ? 1 : 0;
    figures.left_waiting += wait->left_waiting ? 1 : 0;
    if (wait->known) firsts.push_back(wait->first);
    if (wait->known || wait->total > 0) totals.push_back(wait->total);
  }
  const Sample first(std::move(firsts));
  const Sample total(std::move(totals));
  figures.mean = first.mean();
  figures.median = first.Percentile(50);
  figures.p99 = first.Percentile(99);
  figures.worst = first.Percentile(100);
  figures.mean_total = total.mean();
  figures.worst_total = total.Percentile(100);
  return figures;
}

size_t LengthClassOf(const Job& job) {
  const auto reaches = [&](const LengthClass& length) {
    return !job.duration || *job.duration >= std::chrono::seconds(length.least_seconds);
  };
  return std::ranges::count_if(kLengthClasses, reaches) - 1;
}

size_t SizeClassOf(const Job& job) {
  return std::ranges::count_if(kSizeClasses, [&](const SizeClass& size) { return size.least_gpus <= job.gpus; }) - 1;
}

Duration WindowOf(const Trace& trace, const History& history) {
  Duration last_arrival{};
  for (const Job& job : trace.jobs) last_arrival = std::max(last_arrival, job.arrival);
  return trace.excerpt && last_arrival > Duration() ? last_arrival : history.end;
}

void MeasureWaits(const Trace& trace, const std::vector<JobWait>& waits, Summary& summary) {
  using Group = std::vector<const JobWait*>;
  Group all;
  std::array<Group, kSizeClasses.size()> by_size;
  std::array<Group, kLengthClasses.size()> by_length;
  StringMap<Group> by_queue;
  StringMap<Group> by_user;
  for (size_t i = 0; i < waits.size(); ++i) {
    const Job& job = trace.jobs[i];
    for (Group* group : {&all, &by_size.at(SizeClassOf(job)), &by_length.at(LengthClassOf(job)), &by_queue[job.queue]})
      group->push_back(&waits[i]);
    if (!job.user.empty()) by_user[job.user].push_back(&waits[i]);
  }
  summary.wait = FiguresOf(all);
  std::ranges::transform(by_size, summary.by_size.begin(), FiguresOf);
  std::ranges::transform(by_length, summary.by_length.begin(), FiguresOf);
  for (const auto& [queue, group] : by_queue) summary.queues[queue].wait = FiguresOf(group);
  for (const auto& [user, group] : by_user) summary.by_user[user] = FiguresOf(group);
}

double SecondsDown(const Interruption& interruption, const History& history) {
  return ToSeconds(interruption.restart.value_or(HorizonOf(history)) - interruption.at);
}

RestartFigures RestartsOf(const History& history, bool only_within_share) {
  RestartFigures figures;
  std::vector<double> times;
  for (const Interruption& each : history.interruptions) {
    if (only_within_share && !each.within_share) continue;
    times.push_back(SecondsDown(each, history));
    ++figures.interruptions;
    figures.within_a_minute += times.back() <= 60 ? 1 : 0;
    figures.never += each.restart ? 0 : 1;
  }
  const Sample sample(std::move(times));
  figures.mean = sample.mean();
  figures.median = sample.Percentile(50);
  figures.p99 = sample.Percentile(99);
  figures.worst = sample.Percentile(100);
  return figures;
}

EstimateFigures EstimatesOf(const Trace& trace, const std::map<size_t, Estimate>& estimates,
                            const std::vector<JobWait>& waits) {
  const auto errors_of = [&](const std::string* kind) {
    std::vector<double> late;
    std::vector<double> off;
    std::vector<double> waited;
    for (const auto& [job, estimate] : estimates) {
      if (kind != nullptr && estimate.kind != *kind) continue;
      waited.push_back(waits[job].first);
      late.push_back(waits[job].first - ToSeconds(estimate.start - trace.jobs[job].arrival));
      off.push_back(std::abs(late.back()));
    }
    const Sample errors(off);
    return ErrorFigures{.jobs = off.size(),
                        .median = errors.Percentile(50),
                        .p90 = errors.Percentile(90),
                        .mean_lateness = Sample(std::move(late)).mean(),
                        .median_wait = Sample(std::move(waited)).Percentile(50)};
  };
  EstimateFigures figures{.all = errors_of(nullptr)};
  figures.waited = std::ranges::count_if(waits, [](const JobWait& wait) { return wait.first > 0; });
  for (const auto& [job, estimate] : estimates) {
    if (!figures.by_kind.contains(estimate.kind)) figures.by_kind[estimate.kind] = errors_of(&estimate.kind);
  }
  return figures;
}

void MeasureRuns(const Trace& trace, const History& history, Summary& summary) {
  double held = 0;
  double lost = 0;
  double lost_to_faults = 0;
  double starting = 0;
  // Pods that started apart and were evicted together are one eviction of their job.
  std::map<size_t, std::set<Duration>> evicted_at;
  for (const Run& run : history.runs) {
    if (run.evicted()) evicted_at[run.job].insert(run.end);
    starting += run.gpus() * ToSeconds(run.startup);
    held += run.gpus() * ToSeconds(run.end - run.start);
    (run.outcome == kNodeFailed ? lost_to_faults : lost) += run.gpus() * ToSeconds(run.lost);
    const Duration inside = std::min(run.end, summary.window) - std::min(run.start, summary.window);
    const double mean = run.gpus() * Ratio(ToSeconds(inside), ToSeconds(summary.window));
    QueueFigures& queue = summary.queues[trace.jobs[run.job].queue];
    queue.allocated += mean;
    queue.evictions += run.evicted() ? 1 : 0;
    summary.allocated += Ratio(mean, summary.capacity);
    summary.evictions += run.evicted() ? 1 : 0;
  }
  summary.lost_to_eviction = Ratio(lost, held);
  for (const auto& [job, times] : evicted_at) summary.most_evictions = std::max(summary.most_evictions, times.size());
  double missed = 0;
  for (const Interruption& each : history.interruptions) missed += each.gpus * SecondsDown(each, history);
  summary.goodput = Ratio(held - lost - lost_to_faults - starting, held + missed);
  if (!trace.faults) return;
  summary.faults = {.lost = Ratio(lost_to_faults, held),
                    .all = RestartsOf(history, false),
                    .within_share = RestartsOf(history, true)};
}

void MeasureBacklog(const History& history, Summary& summary) {
  struct Step {
    Duration at{};
    double gpus = 0;
    int64_t waiting = 0;
  };
  std::vector<Step> steps;
  for (const Run& run : history.runs) {
    steps.insert(steps.end(), {{.at = run.start, .gpus = run.gpus()}, {.at = run.end, .gpus = -run.gpus()}});
  }
  for (const Wait& wait : history.waits) {
    steps.insert(steps.end(), {{.at = wait.start, .waiting = 1}, {.at = wait.end, .waiting = -1}});
  }
  std::ranges::sort(steps, {}, &Step::at);
  Step level;
  double held = 0;
  for (const Step& step : steps) {
    const Duration until = std::min(step.at, summary.window);
    if (level.waiting > 0) {
      summary.queued += until - level.at;
      held += level.gpus * ToSeconds(until - level.at);
    }
    level = {.at = until, .gpus = level.gpus + step.gpus, .waiting = level.waiting + step.waiting};
  }
  if (summary.queued > Duration()) {
    summary.allocated_while_queued = std::clamp(Ratio(held, summary.capacity * ToSeconds(summary.queued)), 0.0, 1.0);
  }
}

std::string SecondsCell(Duration span) { return fmt::format("{:.16g}", ToSeconds(span)); }

}  // namespace

Summary Summarise(const Trace& trace, const History& history) {
  const Meter meter(trace.cluster);
  Summary summary{.unit = meter.unit(), .capacity = meter.capacity(), .window = WindowOf(trace, history)};
  for (const Job& job : trace.jobs) summary.queues.try_emplace(job.queue);
  for (const api::Object& object : trace.cluster) {
    const auto* queue = std::get_if<api::Queue>(&object);
    QueueFigures* figures = queue != nullptr ? Find(summary.queues, queue->meta.name) : nullptr;
    if (figures != nullptr) figures->deserved = meter.OfQuota(queue->spec.deserved);
  }
  const std::vector<JobWait> waits = WaitsOfJobs(trace, history);
  MeasureWaits(trace, waits, summary);
  if (history.estimates) summary.estimates = EstimatesOf(trace, *history.estimates, waits);
  MeasureRuns(trace, history, summary);
  MeasureBacklog(history, summary);
  return summary;
}

std::string TimelineCsv(const Trace& trace, const History& history) {
  std::string text;
  AppendCsvRow(text, {"job", "queue", "gpus", "submit", "start", "end", "outcome", "lost", "nodes", "node_gpus"});
  for (const Run& run : history.runs) {
    const Job& job = trace.jobs[run.job];
    std::vector<std::string_view> nodes;
    std::vector<std::string> gpus;
    for (const Run::Seat& seat : run.seats) {
      nodes.emplace_back(seat.node);
      gpus.push_back(fmt::format("{:g}", seat.gpus));
    }
    AppendCsvRow(text, {job.name, job.queue, fmt::format("{:g}", run.gpus()), SecondsCell(job.arrival),
                        SecondsCell(run.start), SecondsCell(run.end), run.outcome, SecondsCell(run.lost),
                        fmt::to_string(fmt::join(nodes, "|")), fmt::to_string(fmt::join(gpus, "|"))});
  }
  for (const auto& [index, cause] : history.stuck) {
    const Job& job = trace.jobs[index];
    AppendCsvRow(
        text, {job.name, job.queue, std::to_string(job.gpus), SecondsCell(job.arrival), "", "", "Waiting", "", "", ""});
  }
  return text;
}

}  // namespace berth::simulate
