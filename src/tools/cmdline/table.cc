#include "tools/cmdline/table.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "base/utf8.h"
#include "tools/cmdline/report.h"

namespace berth::cmdline {
namespace {

bool WantsColour() {
  const char* refusal = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(STDOUT_FILENO) == 1 && (refusal == nullptr || *refusal == '\0') &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

// In code points.
size_t WidthOf(std::string_view text) { return CountCodePoints(Printable(text)); }

}  // namespace

std::string Painted(std::string_view text, Colour colour) {
  static constexpr std::array kCodes = {0, 1, 31, 33, 32};
  static const bool wanted = WantsColour();
  if (colour == Colour::kNone || !wanted) return Printable(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes.at(std::to_underlying(colour)), Printable(text));
}

Table::Table(const std::vector<std::string>& heading) {
  if (heading.empty()) return;
  rows_.emplace_back();
  for (const std::string& title : heading) rows_.back().emplace_back(title, Colour::kBold);
}

std::string Table::Text() const {
  std::vector<size_t> widths;
  for (const std::vector<Cell>& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], WidthOf(row[i].text));
  }
  std::string text;
  for (const std::vector<Cell>& row : rows_) {
    size_t padding = 0;
    for (size_t i = 0; i < row.size(); ++i) {
      if (!row[i].text.empty())
        text += std::string(std::exchange(padding, 0), ' ') + Painted(row[i].text, row[i].colour);
      padding += widths[i] - WidthOf(row[i].text) + 2;
    }
    text += '\n';
  }
  return text;
}

int Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return kExitSuccess;
  return ReportFailure({"cannot write to standard output"});
}

}  // namespace berth::cmdline
