#pragma once

#include <string>
#include <vector>

namespace berth::simulate {

// Figures for people, on a terminal or in a page. The first column names each row.
struct Table {
  using Row = std::vector<std::string>;

  Row heading;
  std::vector<Row> rows;
  // For each row, the text of its best cells. Empty if none is better than another.
  std::vector<std::string> best;
};

// Such as "45 s", "12.5 min", "3.2 h" or "14.5 d".
std::string ShortSpan(double seconds);
std::string Percent(double fraction);
// With two decimals at most, and none that is zero.
std::string Amount(double value);

}  // namespace berth::simulate
