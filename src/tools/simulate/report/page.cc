#include "tools/simulate/report/page.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace berth::simulate {
namespace {

constexpr size_t kColours = 12;

constexpr std::string_view kPageStyle = R"css(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1b2330; --soft: #5d6878; --rule: #e3e6eb;
  --best: #0d7250 }
@media (prefers-color-scheme: dark) {
  :root { --page: #12161c; --card: #1b212a; --ink: #e6eaf0; --soft: #9aa5b4; --rule: #2e3743; --best: #3ecf9a }
}
body { margin: 0 auto; max-width: 62rem; padding: 2rem 1rem; background: var(--page); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 1.7rem } h2 { margin: 0; font-size: 1.15rem }
p { margin: .2rem 0 1rem; color: var(--soft) }
section, .headlines div { background: var(--card); border: 1px solid var(--rule); border-radius: 10px; padding: 1.1rem 1.4rem }
section { margin-top: 1rem; overflow-x: auto }
.headlines, .grid { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(13.5rem, 1fr)) }
.headlines div { color: var(--soft) } .headlines b { display: block; font-size: 1.8rem; color: var(--ink) }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums } table + table { margin-top: 1.5rem }
th, td { padding: .3rem .6rem; border-top: 1px solid var(--rule); text-align: right; white-space: nowrap }
thead th { border: 0; white-space: normal } tbody th { font-weight: normal } th:first-child { text-align: left; white-space: normal; padding-left: 0 }
figure { margin: 0 0 1rem } .grid figure { margin: 0 } figcaption { font-weight: 600; font-size: .9rem }
.plot { position: relative; height: 14rem; margin: .7rem 1.1rem 1.6rem 2.9rem } .grid .plot { height: 5.5rem }
.plot span { position: absolute; color: var(--soft); font-size: 12px; line-height: 1; white-space: nowrap }
.plot .y { right: calc(100% + 6px); transform: translateY(-50%) } .plot .x { top: calc(100% + 6px); transform: translateX(-50%) }
svg { display: block; width: 100%; height: 100%; overflow: visible } svg * { vector-effect: non-scaling-stroke }
svg line { stroke: var(--rule) } svg .guide { stroke: var(--ink); stroke-dasharray: 5 4 }
.best { color: var(--best); font-weight: 650 } .best::before { content: "\2605\a0" / "best: " }
@media (max-width: 44rem) {
  body { padding: 1rem .6rem } section, .headlines div { padding: .8rem }
  .headlines { grid-template-columns: 1fr 1fr; gap: .6rem } .headlines b { font-size: 1.3rem }
  .plot { height: 10rem } .plot .odd { display: none }
  table, thead, tbody, tr, th { display: block } thead th + th { display: none }
  th:first-child { padding: .5rem 0 .1rem; font-weight: 600 }
  td { display: flex; gap: .2rem; padding: .1rem 0; border: 0; white-space: normal }
  td::after { content: attr(data-column); order: -1; flex: 1; color: var(--soft); font-weight: 400; text-align: left }
}
polyline { fill: none; stroke: var(--c); stroke-width: 1.8; stroke-linejoin: round } polygon { fill: var(--c) }
.grid polyline { stroke-width: 1.3 }
ul { display: flex; flex-wrap: wrap; gap: .1rem 1rem; margin: .3rem 0 0; padding: 0; list-style: none; font-size: .85rem }
li::before { content: ""; display: inline-block; width: .7em; height: .7em; margin-right: .4em; border-radius: 2px; background: var(--c) }
.c0 { --c: #2f6fde } .c1 { --c: #f08c2e } .c2 { --c: #22a07a } .c3 { --c: #d9506b } .c4 { --c: #8a63d2 } .c5 { --c: #e0c03a }
.c6 { --c: #4db8dc } .c7 { --c: #9c6b4e } .c8 { --c: #8bc34a } .c9 { --c: #ee94c8 } .c10 { --c: #3d5a80 } .c11 { --c: #a3abb8 }
)css";

// The least of 1, 2 and 5 times a power of ten that cuts `span` into no more than `parts`.
double TickStep(double span, int parts) {
  const double least = span / parts;
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double multiple : {1, 2, 5}) {
    if (power * multiple >= least) return power * multiple;
  }
  return power * 10;
}

// Draws one chart. The drawing stretches to any width, so its numbers are beside it and keep their size.
class Plot {
 public:
  explicit Plot(const Chart& chart) : chart_(chart) {
    double highest = chart.guide.value_or(0);
    for (const Chart::Series& series : chart.series) {
      std::vector<double> top = series.values;
      for (size_t i = 0; i < top.size(); ++i) {
        if (chart.stacked && !tops_.empty()) top[i] += tops_.back()[i];
        highest = std::max(highest, top[i]);
      }
      tops_.push_back(std::move(top));
    }
    // Sums of fractions come out a hair above a round number.
    highest = highest > 0 ? highest * (1 - 1e-9) : 1;
    y_step_ = TickStep(highest, chart.small ? 3 : 6);
    y_end_ = y_step_ * std::ceil(highest / y_step_);
  }

  [[nodiscard]] std::string Html() const {
    std::string svg =
        fmt::format(R"(<svg viewBox="0 0 {0} {0}" preserveAspectRatio="none" role="img" aria-label="{1}">)", kSide,
                    EscapeHtml(chart_.title));
    for (int tick = 0; tick <= std::lround(y_end_ / y_step_); ++tick) svg += Rule(tick * y_step_, "rule");
    // The first goes on top, and each area hides the part of the next that is not its own.
    for (size_t i = tops_.size(); i-- > 0;) {
      const std::string base = fmt::format("{:.1f},{:.1f} {:.1f},{:.1f}", X(1), Y(0), X(0), Y(0));
      svg += fmt::format(R"(<{0} class="c{1}" points="{2}{3}"><title>{4}</title></{0}>)",
                         chart_.stacked ? "polygon" : "polyline", i % kColours, Points(tops_[i]),
                         chart_.stacked ? base : "", EscapeHtml(chart_.series[i].name));
    }
    if (chart_.guide) svg += Rule(*chart_.guide, "guide");
    return fmt::format(R"(<div class="plot">{}</svg>{}</div>)", svg, Numbers());
  }

 private:
  static constexpr int kSide = 1000;

  static double X(double fraction) { return fraction * kSide; }
  [[nodiscard]] double Y(double value) const { return kSide * (1 - (value / y_end_)); }

  [[nodiscard]] std::string Rule(double value, std::string_view style) const {
    return fmt::format(R"(<line class="{0}" x1="{1:.1f}" x2="{2:.1f}" y1="{3:.1f}" y2="{3:.1f}"/>)", style, X(0), X(1),
                       Y(value));
  }

  [[nodiscard]] std::string Numbers() const {
    std::string html;
    for (int tick = 0; tick <= std::lround(y_end_ / y_step_); ++tick) {
      html += fmt::format(R"(<span class="y" style="top: {:.1f}%">{:g}{}</span>)", 100 * Y(tick * y_step_) / kSide,
                          tick * y_step_, EscapeHtml(chart_.y_unit));
    }
    const double x_step = TickStep(chart_.x_end, chart_.small ? 3 : 10);
    for (int tick = 0; tick * x_step <= chart_.x_end; ++tick) {
      // A narrow screen leaves these out.
      const bool odd = !chart_.small && tick % 2 == 1;
      html += fmt::format(R"(<span class="x{}" style="left: {:.1f}%">{:g}{}</span>)", odd ? " odd" : "",
                          100 * tick * x_step / chart_.x_end, tick * x_step, EscapeHtml(chart_.x_unit));
    }
    return html;
  }

  [[nodiscard]] std::string Points(const std::vector<double>& values) const {
    if (values.empty()) return {};
    std::string points;
    const auto add = [&](double fraction, double value) {
      points += fmt::format("{:.1f},{:.1f} ", X(fraction), Y(value));
    };
    add(0, values.front());
    for (size_t i = 0; i < values.size(); ++i) {
      add((static_cast<double>(i) + 0.5) / static_cast<double>(values.size()), values[i]);
    }
    add(1, values.back());
    return points;
  }

  const Chart& chart_;

  double y_step_ = 1;
  double y_end_ = 1;
  // The height at which each series is drawn.
  std::vector<std::vector<double>> tops_;
};

}  // namespace

std::string EscapeHtml(std::string_view text) {
  std::string html;
  for (const char each : text) {
    if (std::string_view("&<>\"'").contains(each)) {
      html += fmt::format("&#{};", static_cast<int>(each));
    } else {
      html += each;
    }
  }
  return html;
}

std::string LegendAsHtml(const std::vector<Chart::Series>& series) {
  std::string html = "<ul>";
  for (size_t i = 0; i < series.size(); ++i) {
    html += fmt::format(R"(<li class="c{}">{}</li>)", i % kColours, EscapeHtml(series[i].name));
  }
  return html + "</ul>";
}

std::string ChartAsHtml(const Chart& chart) {
  return fmt::format("<figure><figcaption>{}</figcaption>{}{}</figure>\n", EscapeHtml(chart.title), Plot(chart).Html(),
                     chart.small ? "" : LegendAsHtml(chart.series));
}

std::string TableAsHtml(const Table& table) {
  std::string html = "<table><thead><tr>";
  for (const std::string& cell : table.heading) html += fmt::format("<th>{}</th>", EscapeHtml(cell));
  html += "</tr></thead><tbody>\n";
  for (size_t at = 0; at < table.rows.size(); ++at) {
    const Table::Row& row = table.rows[at];
    html += fmt::format("<tr><th>{}</th>", EscapeHtml(row.front()));
    for (size_t i = 1; i < row.size(); ++i) {
      html += fmt::format(R"(<td data-column="{}"{}>{}</td>)", EscapeHtml(table.heading[i]),
                          row[i] == table.best[at] ? R"( class="best")" : "", EscapeHtml(row[i]));
    }
    html += "</tr>\n";
  }
  return html + "</tbody></table>\n";
}

std::string HeadlinesAsHtml(const std::vector<std::pair<std::string, std::string>>& figures) {
  std::string html = R"(<div class="headlines">)";
  for (const auto& [figure, caption] : figures) {
    html += fmt::format("<div><b>{}</b>{}</div>", EscapeHtml(figure), EscapeHtml(caption));
  }
  return html + "</div>\n";
}

std::string SectionAsHtml(std::string_view title, std::string_view note, std::string_view html) {
  return fmt::format("<section><h2>{}</h2><p>{}</p>\n{}</section>\n", EscapeHtml(title), EscapeHtml(note), html);
}

std::string PageAsHtml(std::string_view source, std::string_view html) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>berth simulate: {0}</title><style>{1}</style></head>
<body><h1>berth simulate</h1><p>{0}</p>
{2}</body></html>
)",
                     EscapeHtml(source), kPageStyle, html);
}

}  // namespace berth::simulate
