#include "tools/simulate/report/fills.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "tools/simulate/report/comparison.h"
#include "tools/simulate/report/page.h"

namespace berth::simulate {
namespace {

constexpr size_t kDemandSlices = 200;

Judged FullDemandCell(const Filled& fill) {
  const std::optional<double> allocated = fill.AllocatedAtFullDemand();
  return allocated ? Higher(*allocated) : Judged{.text = "-"};
}

nlohmann::json JsonOfFill(const Filled& fill) {
  nlohmann::json json = {{"name", fill.name},
                         {"capacity", fill.gpus},
                         {"pods", fill.steps.size()},
                         {"arrived", fill.last().arrived},
                         {"allocated", fill.last().allocated},
                         {"allocatedAtFullDemand", nullptr},
                         {"dropped", fill.last().dropped},
                         {"droppedMultiGpu", fill.dropped_multi_gpu},
                         {"droppedCpuOnly", fill.dropped_cpu_only}};
  if (const std::optional<double> allocated = fill.AllocatedAtFullDemand()) json["allocatedAtFullDemand"] = *allocated;
  return json;
}

// Of something that the steps tell, against the demand that has arrived.
Chart DemandChart(std::string title, const std::vector<Filled>& fills, double (*height)(const Filled::Step&)) {
  double most = 0.01;
  for (const Filled& fill : fills) most = std::max(most, fill.last().arrived);
  Chart chart{.title = std::move(title), .x_end = 100 * most, .x_unit = "%"};
  for (const Filled& fill : fills) {
    Chart::Series& series = chart.series.emplace_back(Chart::Series{.name = fill.name});
    for (size_t slice = 1; slice <= kDemandSlices; ++slice) {
      const double arrived = most * (static_cast<double>(slice) / kDemandSlices);
      const auto after = std::ranges::upper_bound(fill.steps, arrived, {}, &Filled::Step::arrived);
      series.values.push_back(after == fill.steps.begin() ? 0 : height(*std::prev(after)));
    }
  }
  return chart;
}

}  // namespace

std::optional<double> Filled::AllocatedAtFullDemand() const {
  double sum = 0;
  double count = 0;
  for (const Step& step : steps) {
    if (std::round(100 * step.arrived) != 100) continue;
    sum += step.allocated;
    ++count;
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

Filled MeasureFill(std::string name, const std::vector<OpenbNode>& nodes, const std::vector<OpenbPod>& pods,
                   const std::vector<FillPlacement>& placements) {
  Filled fill{.name = std::move(name)};
  for (const OpenbNode& node : nodes) fill.gpus += node.gpus;
  const auto fraction = [&](int64_t demand) {
    return fill.gpus > 0 ? static_cast<double>(demand) / static_cast<double>(fill.gpus * kWholeGpu) : 0;
  };
  int64_t arrived = 0;
  int64_t allocated = 0;
  size_t dropped = 0;
  for (size_t i = 0; i < pods.size(); ++i) {
    arrived += pods[i].demand();
    if (placements[i].node.empty()) {
      ++dropped;
      fill.dropped_multi_gpu += pods[i].gpus > 1 ? 1 : 0;
      fill.dropped_cpu_only += pods[i].gpus == 0 ? 1 : 0;
    } else {
      allocated += pods[i].demand();
    }
    fill.steps.push_back({.arrived = fraction(arrived), .allocated = fraction(allocated), .dropped = dropped});
  }
  return fill;
}

Table FillTable(const std::vector<Filled>& fills) {
  Table table = TableOf("", fills);
  AddRow(table, "GPUs", fills, [](const Filled& fill) { return std::to_string(fill.gpus); });
  AddRow(table, "Demand offered", fills, [](const Filled& fill) { return Percent(fill.last().arrived); });
  AddRow(table, "Allocated at 100% demand", fills, FullDemandCell);
  AddRow(table, "Allocated at the end", fills, [](const Filled& fill) { return Higher(fill.last().allocated); });
  AddRow(table, "Pods dropped", fills, [](const Filled& fill) {
    Judged cell = Fewer(fill.last().dropped);
    cell.text += fmt::format(" of {}", fill.steps.size());
    return cell;
  });
  AddRow(table, "Of several GPUs", fills, [](const Filled& fill) { return Fewer(fill.dropped_multi_gpu); });
  AddRow(table, "Of no GPU", fills, [](const Filled& fill) { return Fewer(fill.dropped_cpu_only); });
  return table;
}

std::string FillsAsJson(const std::vector<Filled>& fills) { return ComparisonAsJson(fills, JsonOfFill); }

std::string FillsAsHtml(const std::vector<Filled>& fills, const std::string& source) {
  const Filled& first = fills.front();
  Chart allocation =
      DemandChart("GPUs allocated", fills, [](const Filled::Step& step) { return 100 * step.allocated; });
  allocation.y_unit = "%";
  allocation.guide = 100;
  Chart stranded = DemandChart("GPUs idle, though dropped pods wanted them", fills, [](const Filled::Step& step) {
    return 100 * (std::min(step.arrived, 1.0) - step.allocated);
  });
  stranded.y_unit = "%";
  const Chart dropped =
      DemandChart("Pods dropped", fills, [](const Filled::Step& step) { return static_cast<double>(step.dropped); });

  std::string html = HeadlinesAsHtml({{FullDemandCell(first).text, "allocated at 100% demand"},
                                      {Percent(first.last().allocated), "allocated at the end"},
                                      {std::to_string(first.last().dropped), "pods dropped"},
                                      {std::to_string(first.dropped_multi_gpu), "of them with several GPUs"}});
  html += SectionAsHtml("Side by side",
                        fmt::format("Pods are offered one at a time, and none leaves. The figures above are for {}. A "
                                    "star marks the best in each row.",
                                    first.name),
                        TableAsHtml(FillTable(fills)));
  html += SectionAsHtml("Allocation", "Against the demand offered so far, as a part of the cluster's GPUs.",
                        ChartAsHtml(allocation) + ChartAsHtml(stranded));
  html += SectionAsHtml("Dropped pods", "Those that fitted nowhere when their turn came.", ChartAsHtml(dropped));
  return PageAsHtml(source, html);
}

}  // namespace berth::simulate
