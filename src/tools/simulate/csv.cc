#include "tools/simulate/csv.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "base/input.h"
#include "k8s/api/spelling.h"
#include "k8s/api/yaml.h"
#include "tools/simulate/spelling.h"

namespace berth::simulate {
namespace {

constexpr std::string_view kSeparators = ",;\t|";
constexpr int kMostLinesAboveHeader = 100;
constexpr size_t kLongestHeader = size_t{1} << 20;

struct CsvError : std::runtime_error {
  CsvError(int at, const std::string& cause) : std::runtime_error(cause), line(at) {}

  int line;
};

// Splits text whose lines end in \n into rows of trimmed cells.
class CsvScanner {
 public:
  CsvScanner(std::string_view text, char separator, int line) : rest_(text), separator_(separator), line_(line) {}

  [[nodiscard]] bool done() const { return rest_.empty(); }
  [[nodiscard]] bool only_blanks_left() const { return rest_.find_first_not_of(" \n,;\t|") == std::string_view::npos; }
  [[nodiscard]] int line() const { return line_; }

  // Passes over a line that starts with "# ", whatever separators and quotation marks it has.
  bool SkipComment() {
    if (!rest_.starts_with("# ")) return false;
    rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size() - 1) + 1);
    ++line_;
    return true;
  }

  std::vector<std::string> TakeRow() {
    std::vector<std::string> cells;
    for (bool more = true; more;) {
      if (cells.size() == kMaxCsvColumns) throw CsvError(line_, fmt::format("more than {} columns", kMaxCsvColumns));
      cells.emplace_back(Stripped(TakeCell(cells.size() + 1)));
      more = rest_.starts_with(separator_);
      if (!rest_.empty()) rest_.remove_prefix(1);
    }
    ++line_;
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
    return cells;
  }

 private:
  std::string_view TakeUnquoted() {
    const auto* end = std::ranges::find_if(rest_, [&](char each) { return each == separator_ || each == '\n'; });
    const std::string_view cell(rest_.begin(), end);
    rest_.remove_prefix(cell.size());
    return cell;
  }

  std::string TakeCell(size_t column) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with('"')) return std::string(TakeUnquoted());
    std::string cell;
    while (rest_.starts_with('"')) {
      const size_t close = rest_.find('"', 1);
      if (close == std::string_view::npos) {
        throw CsvError(line_, fmt::format("column {}: a quotation mark is never closed", column));
      }
      cell += rest_.substr(1, close - 1);
      rest_.remove_prefix(close + 1);
      if (rest_.starts_with('"')) cell += '"';
    }
    if (!Stripped(TakeUnquoted()).empty()) {
      throw CsvError(line_, fmt::format("column {}: text follows the closing quotation mark", column));
    }
    line_ += static_cast<int>(std::ranges::count(cell, '\n'));
    return cell;
  }

  std::string_view rest_;
  char separator_;
  int line_;
};

// What is left of a heading without its letter case, spaces and punctuation.
std::string HeadingKey(std::string_view heading) {
  std::string key;
  for (const unsigned char each : heading) {
    if (std::isalnum(each) != 0) key += static_cast<char>(std::tolower(each));
  }
  return key;
}

struct CsvHeader {
  int line = 1;
  char separator = ',';
  std::vector<std::string> cells;
  std::vector<std::string_view> missing;
  // The text below it.
  std::string_view body;
};

CsvHeader TryAsHeader(std::string_view line, char separator, const CsvColumns& columns) {
  CsvHeader header{.separator = separator, .missing = columns.required};
  try {
    header.cells = CsvScanner(line, separator, 1).TakeRow();
  } catch (const CsvError&) {
    return header;  // A title is free text.
  }
  for (const std::string& cell : header.cells) {
    std::erase_if(header.missing, [&](std::string_view name) { return HeadingKey(name) == HeadingKey(cell); });
  }
  return header;
}

CsvHeader FindHeader(std::string_view text, const CsvColumns& columns) {
  CsvHeader nearest{.missing = columns.required};
  for (int line = 1; line <= kMostLinesAboveHeader && !text.empty(); ++line) {
    const std::string_view first = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), first.size() + 1));
    if (first.size() > kLongestHeader) continue;
    for (const char separator : kSeparators) {
      CsvHeader header = TryAsHeader(first, separator, columns);
      header.line = line;
      header.body = text;
      if (header.missing.empty()) return header;
      if (header.missing.size() < nearest.missing.size()) nearest = std::move(header);
    }
  }
  const std::string needed = fmt::to_string(fmt::join(columns.required, ", "));
  if (nearest.cells.empty()) throw CsvError(1, "no header row names the columns " + needed);
  throw CsvError(nearest.line,
                 fmt::format("the header lacks {}; it needs the columns {}", fmt::join(nearest.missing, ", "), needed));
}

// Without this, a table would be read as if it left that column out.
void RejectMisspelt(const CsvHeader& header, std::string_view column) {
  for (const std::string& cell : header.cells) {
    if (!api::IsMisspelling(HeadingKey(cell), HeadingKey(column))) continue;
    throw CsvError(header.line, fmt::format("column {}: unknown; did you mean {}? If not, rename it", cell, column));
  }
}

CsvRow::Layout LayoutOf(const CsvHeader& header, const CsvColumns& columns) {
  CsvRow::Layout layout{.separator = header.separator};
  for (const auto* names : {&columns.required, &columns.optional}) {
    for (const std::string_view name : *names) {
      for (size_t place = 0; place < header.cells.size(); ++place) {
        if (HeadingKey(header.cells[place]) == HeadingKey(name) && !layout.places.emplace(name, place).second) {
          throw CsvError(header.line, fmt::format("column {}: the header has it twice", name));
        }
      }
      if (!layout.places.contains(name)) RejectMisspelt(header, name);
    }
  }
  return layout;
}

bool IsComment(const std::vector<std::string>& cells) {
  return cells.size() == 1 && (cells.front().starts_with('#') || cells.front() == "```");
}

bool IsTotal(const std::vector<std::string>& cells) {
  const std::string label = HeadingKey(cells.front());
  return label == "total" || label == "totals" || label == "grandtotal";
}

void VisitRows(std::string_view text, const CsvColumns& columns, const CsvVisitor& visit) {
  const CsvHeader header = FindHeader(text, columns);
  const CsvRow::Layout layout = LayoutOf(header, columns);
  size_t rows = 0;
  for (CsvScanner scanner(header.body, header.separator, header.line + 1); !scanner.done();) {
    if (scanner.SkipComment()) continue;
    const int line = scanner.line();
    const std::vector<std::string> cells = scanner.TakeRow();
    if (cells.empty() || cells == header.cells || IsComment(cells)) continue;
    if (IsTotal(cells) && scanner.only_blanks_left()) break;
    if (cells.size() > header.cells.size()) {
      throw CsvError(line,
                     fmt::format("the row has {} cells and the header {}; put a cell that contains '{}' in quotes",
                                 cells.size(), header.cells.size(), header.separator));
    }
    if (++rows > kMaxCsvRows) throw CsvError(line, fmt::format("more than {} rows", kMaxCsvRows));
    visit(CsvRow(layout, cells, line));
  }
}

}  // namespace

std::string_view CsvRow::Text(std::string_view column) const {
  const size_t* place = Find(layout_.places, column);
  return place != nullptr && *place < cells_.size() ? std::string_view(cells_[*place]) : std::string_view();
}

std::string CsvRow::Name(std::string_view column) const {
  const std::string_view text = Text(column);
  if (text.empty()) Reject(column, "is empty");
  if (text.size() > kMaxCsvNameBytes) Reject(column, fmt::format("is longer than {} bytes", kMaxCsvNameBytes));
  return std::string(text);
}

std::string CsvRow::UniqueName(std::string_view column, StringTable<int>& lines) const {
  std::string name = Name(column);
  const auto [seen, added] = lines.try_emplace(name, line_);
  if (!added) Reject(column, fmt::format("\"{}\" is on line {} too", name, seen->second));
  return name;
}

double CsvRow::Number(std::string_view column, int64_t least, int64_t most) const {
  const std::string text = Name(column);
  const Result<double> number = ReadNumber(text, layout_.separator);
  if (!number) Reject(column, fmt::format("\"{}\" {}", text, number.error().message));
  if (*number < static_cast<double>(least) || *number > static_cast<double>(most)) {
    Reject(column, fmt::format("\"{}\" is not between {} and {}", text, least, most));
  }
  return *number;
}

int64_t CsvRow::Integer(std::string_view column, int64_t least, int64_t most) const {
  // A double holds every whole number up to here.
  constexpr int64_t kExact = int64_t{1} << 53;
  const double number = Number(column, std::max(least, -kExact), std::min(most, kExact));
  if (number != std::floor(number)) Reject(column, fmt::format("\"{}\" is not a whole number", Text(column)));
  return static_cast<int64_t>(number);
}

void CsvRow::Reject(std::string_view column, std::string_view cause) const {
  throw CsvError(line_, fmt::format("column {}: {}", column, cause));
}

Result<> ParseCsv(std::string_view bytes, std::string_view file, const CsvColumns& columns, const CsvVisitor& visit) {
  const Result<std::string> text = DecodeText(bytes);
  if (!text) return Fail(fmt::format("{}: {}", file, text.error().message));
  if (Stripped(*text).empty()) return Fail(fmt::format("{}: the file is empty", file));
  try {
    // So that too many rows are refused before anything is made of them.
    if (std::cmp_greater(std::ranges::count(*text, '\n'), kMaxCsvRows)) VisitRows(*text, columns, [](const CsvRow&) {});
    VisitRows(*text, columns, visit);
  } catch (const CsvError& error) {
    return Fail(fmt::format("{}:{}: {}", file, error.line, error.what()));
  }
  return {};
}

Result<> ReadCsv(const std::string& path, const CsvColumns& columns, const CsvVisitor& visit) {
  const Result<std::string> bytes = ReadInputUpTo(path, kMaxCsvBytes);
  if (!bytes) return std::unexpected(bytes.error());
  return ParseCsv(*bytes, api::DisplayName(path), columns, visit);
}

void AppendCsvRow(std::string& text, std::initializer_list<std::string_view> cells) {
  std::string_view separator;
  for (const std::string_view cell : cells) {
    text += std::exchange(separator, ",");
    const bool quoted = cell.find_first_of("\",;\t\r\n") != std::string_view::npos;
    if (quoted) text += '"';
    if (Stripped(cell).find_first_of("=+-@") == 0) text += '\'';
    for (const char each : cell) text.append(each == '"' ? 2 : 1, each);
    if (quoted) text += '"';
  }
  text += '\n';
}

}  // namespace berth::simulate
