#pragma once

#include <algorithm>
#include <cstddef>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tools/simulate/report/table.h"

// Puts named results side by side, be they replays or fills. For this folder alone.
namespace berth::simulate {

// A cell that can be better or worse than another.
struct Judged {
  std::string text;
  // Less is better. Nothing if there is nothing to judge.
  std::optional<double> cost;
  // The real cost is greater, by an amount that is not known.
  bool at_least = false;
};

inline Judged Fewer(size_t count) { return {.text = std::to_string(count), .cost = static_cast<double>(count)}; }
inline Judged Lower(double fraction) { return {.text = Percent(fraction), .cost = fraction}; }
inline Judged Higher(double fraction) { return {.text = Percent(fraction), .cost = -fraction}; }

inline std::string BestOf(std::vector<Judged> cells) {
  std::erase_if(cells, [](const Judged& cell) { return !cell.cost; });
  const auto best =
      std::ranges::min_element(cells, {}, [](const Judged& cell) { return std::pair(*cell.cost, cell.at_least); });
  if (best == cells.end() || best->at_least) return {};
  return std::ranges::all_of(cells, [&](const Judged& cell) { return cell.text == best->text; }) ? "" : best->text;
}

// With a column for each result.
template <typename Named>
Table TableOf(std::string corner, const std::vector<Named>& results) {
  Table table{.heading = {std::move(corner)}};
  for (const Named& result : results) table.heading.push_back(result.name);
  return table;
}

// `cell` gives text, or a Judged.
template <typename Named, typename Cell>
void AddRow(Table& table, std::string name, const std::vector<Named>& results, const Cell& cell) {
  Table::Row& row = table.rows.emplace_back(Table::Row{std::move(name)});
  std::vector<Judged> cells;
  for (const Named& result : results) {
    if constexpr (std::is_same_v<decltype(cell(result)), Judged>) {
      cells.push_back(cell(result));
    } else {
      cells.push_back({.text = cell(result)});
    }
    row.push_back(cells.back().text);
  }
  table.best.push_back(BestOf(std::move(cells)));
}

// The first result, with the others under "compared".
template <typename Named>
std::string ComparisonAsJson(const std::vector<Named>& results, nlohmann::json (*json_of)(const Named&)) {
  nlohmann::json json = json_of(results.front());
  json["compared"] = nlohmann::json::array();
  for (size_t i = 1; i < results.size(); ++i) json["compared"].push_back(json_of(results[i]));
  return json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace berth::simulate
