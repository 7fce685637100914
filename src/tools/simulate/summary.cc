#include "tools/simulate/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "tools/simulate/csv.h"
#include "tools/simulate/meter.h"

namespace berth::simulate {
namespace {

double Ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

WaitFigures FiguresOf(std::vector<double> waits) {
  if (waits.empty()) return {};
  std::ranges::sort(waits);
  const auto percentile = [&](size_t percent) { return waits[(((waits.size() * percent) + 99) / 100) - 1]; };
  return {.jobs = waits.size(),
          .mean = std::accumulate(waits.begin(), waits.end(), 0.0) / static_cast<double>(waits.size()),
          .median = percentile(50),
          .p99 = percentile(99),
          .worst = waits.back()};
}

size_t SizeClassOf(const Job& job) {
  return std::ranges::count_if(kSizeClasses, [&](const SizeClass& size) { return size.least_gpus <= job.gpus; }) - 1;
}

Duration WindowOf(const Trace& trace, const History& history) {
  Duration last_arrival{};
  for (const Job& job : trace.jobs) last_arrival = std::max(last_arrival, job.arrival);
  return trace.excerpt && last_arrival > Duration() ? last_arrival : history.end;
}

void MeasureWaits(const Trace& trace, const History& history, Summary& summary) {
  std::vector<bool> started(trace.jobs.size());
  std::vector<double> all;
  std::array<std::vector<double>, kSizeClasses.size()> by_size;
  StringMap<std::vector<double>> by_queue;
  for (const Run& run : history.runs) {
    if (started[run.job]) continue;
    started[run.job] = true;
    const Job& job = trace.jobs[run.job];
    const double wait = ToSeconds(run.start - job.arrival);
    for (std::vector<double>* waits : {&all, &by_size.at(SizeClassOf(job)), &by_queue[job.queue]})
      waits->push_back(wait);
  }
  summary.wait = FiguresOf(std::move(all));
  std::ranges::transform(by_size, summary.by_size.begin(), FiguresOf);
  for (auto& [queue, waits] : by_queue) summary.queues[queue].wait = FiguresOf(std::move(waits));
  double total = 0;
  for (const Wait& wait : history.waits) total += started[wait.job] ? ToSeconds(wait.end - wait.start) : 0;
  summary.mean_total_wait = Ratio(total, static_cast<double>(summary.wait.jobs));
}

void MeasureRuns(const Trace& trace, const History& history, Summary& summary) {
  double held = 0;
  double lost = 0;
  for (const Run& run : history.runs) {
    held += run.gpus() * ToSeconds(run.end - run.start);
    lost += run.gpus() * ToSeconds(run.lost);
    const Duration inside = std::min(run.end, summary.window) - std::min(run.start, summary.window);
    const double mean = run.gpus() * Ratio(ToSeconds(inside), ToSeconds(summary.window));
    QueueFigures& queue = summary.queues[trace.jobs[run.job].queue];
    queue.allocated += mean;
    queue.evictions += run.evicted() ? 1 : 0;
    summary.allocated += Ratio(mean, summary.capacity);
    summary.evictions += run.evicted() ? 1 : 0;
  }
  summary.lost_to_eviction = Ratio(lost, held);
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
  Summary summary{.unit = meter.unit(),
                  .capacity = meter.capacity(),
                  .window = WindowOf(trace, history),
                  .jobs = trace.jobs.size()};
  for (const Job& job : trace.jobs) summary.queues.try_emplace(job.queue);
  for (const api::Object& object : trace.cluster) {
    const auto* queue = std::get_if<api::Queue>(&object);
    QueueFigures* figures = queue != nullptr ? Find(summary.queues, queue->meta.name) : nullptr;
    if (figures != nullptr) figures->deserved = meter.DeservedBy(*queue);
  }
  MeasureWaits(trace, history, summary);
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
