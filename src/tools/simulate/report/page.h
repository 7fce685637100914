#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tools/simulate/report/table.h"

// The parts of a report, as HTML with inline SVG. Whatever is not called `html` is text, and is escaped.
namespace berth::simulate {

struct Chart {
  struct Series {
    std::string name;
    // One for each equal part of the x axis.
    std::vector<double> values;
  };

  std::string title;
  double x_end = 1;
  // What follows each number on the axis.
  std::string x_unit;
  std::string y_unit;
  std::vector<Series> series;
  // A dashed line at this height.
  std::optional<double> guide;
  // Areas one on another, and not lines.
  bool stacked = false;
  // One of many in a grid, with no legend.
  bool small = false;
};

std::string EscapeHtml(std::string_view text);

std::string LegendAsHtml(const std::vector<Chart::Series>& series);
std::string ChartAsHtml(const Chart& chart);
std::string TableAsHtml(const Table& table);
// Large figures, each with its caption.
std::string HeadlinesAsHtml(const std::vector<std::pair<std::string, std::string>>& figures);
std::string SectionAsHtml(std::string_view title, std::string_view note, std::string_view html);
std::string PageAsHtml(std::string_view source, std::string_view html);

}  // namespace berth::simulate
