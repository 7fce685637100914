#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace berth::cmdline {

enum class Colour : uint8_t { kNone, kBold, kRed, kYellow, kGreen };

// `text` made printable, and in that colour if standard output is a terminal and NO_COLOR is not set.
std::string Painted(std::string_view text, Colour colour);

// Aligned columns. Cells are made printable.
class Table {
 public:
  struct Cell {
    // NOLINTBEGIN(google-explicit-constructor): most cells are just text.
    Cell(std::string value, Colour paint = Colour::kNone) : text(std::move(value)), colour(paint) {}
    Cell(const char* value) : text(value) {}
    // NOLINTEND(google-explicit-constructor)

    std::string text;
    Colour colour = Colour::kNone;
  };

  // With no heading, there is no row for one.
  explicit Table(const std::vector<std::string>& heading = {});

  void Add(std::vector<Cell> row) { rows_.push_back(std::move(row)); }
  [[nodiscard]] std::string Text() const;

 private:
  std::vector<std::vector<Cell>> rows_;
};

// Writes all of `text` to standard output, and returns the exit status.
int Print(std::string_view text);

}  // namespace berth::cmdline
