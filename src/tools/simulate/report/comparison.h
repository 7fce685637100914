#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "tools/simulate/report/table.h"

// Puts named results side by side, be they replays or fills. For this folder alone.
namespace berth::simulate {

// With a column for each result.
template <typename Named>
Table TableOf(std::string corner, const std::vector<Named>& results) {
  Table table{.heading = {std::move(corner)}};
  for (const Named& result : results) table.heading.push_back(result.name);
  return table;
}

template <typename Named, typename Cell>
void AddRow(Table& table, std::string name, const std::vector<Named>& results, const Cell& cell) {
  Table::Row& row = table.rows.emplace_back(Table::Row{std::move(name)});
  for (const Named& result : results) row.push_back(cell(result));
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
