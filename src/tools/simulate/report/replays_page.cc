#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tools/simulate/report/page.h"
#include "tools/simulate/report/replays.h"

namespace berth::simulate {
namespace {

constexpr size_t kTimeSlices = 240;
// With one more for all the others, as many as there are colours.
constexpr size_t kMostStacked = 11;
constexpr size_t kMostSmallCharts = 48;

// The time that all charts cover, in equal slices.
class TimeAxis {
 public:
  explicit TimeAxis(const std::vector<Replayed>& replays) {
    for (const Replayed& replay : replays) seconds_ = std::max(seconds_, ToSeconds(replay.summary.window));
  }

  // Adds to each slice the mean of something that is `height` from `start` to `end`.
  void Add(std::vector<double>& slices, Duration start, Duration end, double height) const {
    const double from = std::min(ToSeconds(start) / seconds_, 1.0) * kTimeSlices;
    const double to = std::min(ToSeconds(end) / seconds_, 1.0) * kTimeSlices;
    for (auto i = static_cast<size_t>(from); static_cast<double>(i) < to; ++i) {
      slices[i] += height * (std::min(to, static_cast<double>(i + 1)) - std::max(from, static_cast<double>(i)));
    }
  }

  [[nodiscard]] Chart Blank(std::string title) const {
    Chart chart{.title = std::move(title), .x_end = seconds_, .x_unit = " s"};
    for (const auto& [length, unit] : {std::pair(60.0, " min"), std::pair(3600.0, " h"), std::pair(86400.0, " d")}) {
      if (seconds_ < 3 * length) break;
      chart.x_end = seconds_ / length;
      chart.x_unit = unit;
    }
    return chart;
  }

 private:
  double seconds_ = 1;
};

// What the chosen queues hold over time, times `scale`.
template <typename Chosen>
std::vector<double> Holdings(const TimeAxis& axis, const Replayed& replay, double scale, const Chosen& chosen) {
  std::vector<double> slices(kTimeSlices);
  for (const Run& run : replay.history.runs) {
    if (chosen(replay.trace.jobs[run.job].queue)) axis.Add(slices, run.start, run.end, scale * run.gpus());
  }
  return slices;
}

double PercentScale(const Replayed& replay) { return replay.summary.capacity > 0 ? 100 / replay.summary.capacity : 0; }

// Those that were allocated the most come first.
std::vector<std::string> LargestQueues(const Summary& summary, size_t most) {
  std::vector<std::pair<double, std::string>> ranked;
  for (const auto& [name, figures] : summary.queues) ranked.emplace_back(-figures.allocated, name);
  std::ranges::sort(ranked);
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(most, ranked.size()); ++i) names.push_back(ranked[i].second);
  return names;
}

std::string AllocationChart(const TimeAxis& axis, const std::vector<Replayed>& replays) {
  Chart chart = axis.Blank(replays.front().summary.unit + "s allocated");
  chart.y_unit = "%";
  chart.guide = 100;
  for (const Replayed& replay : replays) {
    chart.series.push_back(
        {.name = replay.name,
         .values = Holdings(axis, replay, PercentScale(replay), [](const std::string&) { return true; })});
  }
  return ChartAsHtml(chart);
}

std::string WaitingChart(const TimeAxis& axis, const std::vector<Replayed>& replays) {
  Chart chart = axis.Blank("Jobs waiting");
  for (const Replayed& replay : replays) {
    std::vector<double> slices(kTimeSlices);
    for (const Wait& wait : replay.history.waits) axis.Add(slices, wait.start, wait.end, 1);
    chart.series.push_back({.name = replay.name, .values = std::move(slices)});
  }
  return ChartAsHtml(chart);
}

std::string ShareChart(const TimeAxis& axis, const Replayed& replay, const std::vector<std::string>& named) {
  Chart chart = axis.Blank(replay.name);
  chart.y_unit = "%";
  chart.guide = 100;
  chart.stacked = true;
  const double scale = PercentScale(replay);
  for (const std::string& name : named) {
    chart.series.push_back({.name = name, .values = Holdings(axis, replay, scale, [&](const std::string& queue) {
                                            return queue == name;
                                          })});
  }
  const auto other = [&](const std::string& queue) { return std::ranges::count(named, queue) == 0; };
  if (replay.summary.queues.size() > named.size()) {
    chart.series.push_back({.name = "all others", .values = Holdings(axis, replay, scale, other)});
  }
  return ChartAsHtml(chart);
}

std::string QueueCharts(const TimeAxis& axis, const std::vector<Replayed>& replays) {
  const Summary& first = replays.front().summary;
  std::vector<Chart::Series> legend;
  std::string html;
  for (const std::string& name : LargestQueues(first, kMostSmallCharts)) {
    Chart chart = axis.Blank(name);
    chart.small = true;
    if (const double deserved = first.queues.at(name).deserved; deserved > 0) chart.guide = deserved;
    for (const Replayed& replay : replays) {
      chart.series.push_back({.name = replay.name, .values = Holdings(axis, replay, 1, [&](const std::string& queue) {
                                                     return queue == name;
                                                   })});
    }
    html += ChartAsHtml(chart);
    legend = std::move(chart.series);
  }
  return fmt::format(R"(<div class="grid">{}</div>{})", html, LegendAsHtml(legend));
}

}  // namespace

std::string ReplaysAsHtml(const std::vector<Replayed>& replays, const std::string& source) {
  const Summary& first = replays.front().summary;
  const TimeAxis axis(replays);
  std::string html = HeadlinesAsHtml(
      {{(first.wait.left_waiting > 0 ? "over " : "") + ShortSpan(first.wait.mean_total), "mean total wait"},
       {Percent(first.allocated), fmt::format("of {}s allocated", first.unit)},
       {first.queued > Duration() ? Percent(first.allocated_while_queued) : "-", "allocated while jobs queue"},
       {Percent(first.lost_to_eviction), "of the time lost to eviction"}});
  html += SectionAsHtml("Side by side",
                        fmt::format("A wait runs from a job's arrival to its first start. The total wait adds those "
                                    "after evictions and faults. The figures above are for {}. A star marks the best "
                                    "in each row; a pair is judged by its first figure.",
                                    replays.front().name),
                        TableAsHtml(OverviewTable(replays)));
  html += SectionAsHtml("Allocation", "How much of the cluster is in use.", AllocationChart(axis, replays));
  std::string waiting = WaitingChart(axis, replays);
  for (const Table& table : WaitTables(replays)) waiting += TableAsHtml(table);
  html += SectionAsHtml("Waiting", "Jobs that have arrived or been evicted, and have no pod running.", waiting);
  if (const std::optional<Table> table = FaultTable(replays)) {
    html += SectionAsHtml("Node faults", "A job that loses a node restarts all its pods.", TableAsHtml(*table));
  }
  if (const std::optional<Table> table = EstimateTable(replays)) {
    html += SectionAsHtml("Estimates", "Each job's first estimate against its real start.", TableAsHtml(*table));
  }
  std::string shares;
  for (const Replayed& replay : replays) shares += ShareChart(axis, replay, LargestQueues(first, kMostStacked));
  html += SectionAsHtml("Each queue's share", "The part of the cluster that each queue holds.", shares);
  html += SectionAsHtml("Borrowing and lending",
                        fmt::format("The {}s that each queue holds. The dashed line is what it deserves under {}.",
                                    first.unit, replays.front().name),
                        QueueCharts(axis, replays));
  return PageAsHtml(source, html);
}

}  // namespace berth::simulate
