#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/string_map.h"

namespace berth::simulate {

inline constexpr size_t kMaxCsvBytes = size_t{256} << 20;
inline constexpr size_t kMaxCsvRows = 2'000'000;
inline constexpr size_t kMaxCsvColumns = 1'000;
inline constexpr size_t kMaxCsvNameBytes = 253;

// The columns that a reader uses. A header may spell "gpu_num" as "GPU Num", and may have others in any order.
struct CsvColumns {
  std::vector<std::string_view> required;
  std::vector<std::string_view> optional;
};

// One row of data, valid during the visit. A method that finds a cell wanting ends the read with an error that names
// the file, the line, the column and the cause.
class CsvRow {
 public:
  struct Layout {
    char separator = ',';
    StringMap<size_t> places;
  };

  CsvRow(const Layout& layout, const std::vector<std::string>& cells, int line)
      : layout_(layout), cells_(cells), line_(line) {}

  [[nodiscard]] int line() const { return line_; }
  // Without the spaces around it. Empty if the file lacks the column.
  [[nodiscard]] std::string_view Text(std::string_view column) const;
  [[nodiscard]] bool Has(std::string_view column) const { return !Text(column).empty(); }
  // Text that is not empty, and no longer than kMaxCsvNameBytes.
  [[nodiscard]] std::string Name(std::string_view column) const;
  // A name that no earlier row has. `lines` remembers where each was seen.
  [[nodiscard]] std::string UniqueName(std::string_view column, StringTable<int>& lines) const;
  // Both take a spreadsheet's spellings, such as "1,234.5", "97,5" and "1E+06", unless they could mean two numbers.
  [[nodiscard]] double Number(std::string_view column, int64_t least, int64_t most) const;
  [[nodiscard]] int64_t Integer(std::string_view column, int64_t least, int64_t most) const;

  [[noreturn]] void Reject(std::string_view column, std::string_view cause) const;

 private:
  const Layout& layout_;
  const std::vector<std::string>& cells_;
  int line_;
};

using CsvVisitor = std::function<void(const CsvRow&)>;

// Visits the rows of a table in UTF-8 or UTF-16, with any line ends, separated by commas, semicolons,
// tabs or bars. It passes over whatever stands above the header, empty rows, comments, repeats of the header, and a
// last row of totals.
Result<> ParseCsv(std::string_view bytes, std::string_view file, const CsvColumns& columns, const CsvVisitor& visit);
// The same for the file at `path`, or for standard input if that is "-".
Result<> ReadCsv(const std::string& path, const CsvColumns& columns, const CsvVisitor& visit);

// Quotes the cells that need it, and puts an apostrophe before those that a spreadsheet would run as formulas.
void AppendCsvRow(std::string& text, std::initializer_list<std::string_view> cells);

}  // namespace berth::simulate
