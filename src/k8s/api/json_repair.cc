#include "k8s/api/json_repair.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <limits>

#include "base/utf8.h"

namespace berth::api {
namespace {

constexpr size_t kEscapeLength = 6;

std::optional<char16_t> EscapedUnit(std::string_view text) {
  if (text.size() < kEscapeLength || !text.starts_with("\\u")) return std::nullopt;
  uint16_t unit = 0;
  const char* const end = text.data() + kEscapeLength;
  if (std::from_chars(&text[2], end, unit, 16).ptr != end) return std::nullopt;
  return unit;
}

std::string RepairNumber(const std::string& text) {
  const char* const end = text.data() + text.size();
  int64_t integer = 0;
  const auto [integer_end, error] = std::from_chars(text.data(), end, integer);
  char* real_end = nullptr;
  const double real = std::strtod(text.c_str(), &real_end);
  const bool too_large = std::isinf(real) || (integer_end == end && error == std::errc::result_out_of_range);
  if (real_end != end || !too_large) return text;
  constexpr double kLargest = std::numeric_limits<double>::max();
  return fmt::format("{:.17e}", std::clamp(real, -kLargest, kLargest));
}

// Moves one character or escape of a string from `text` to `result`.
void RepairCharacter(std::string_view& text, std::string& result) {
  std::string_view rest = text;
  if (const std::optional<std::string> escaped = TakeUnicodeEscape(rest)) {
    result += *escaped == "\ufffd" ? "\\ufffd" : text.substr(0, text.size() - rest.size());
    text = rest;
    return;
  }
  const size_t length = text.front() == '\\' ? std::min<size_t>(2, text.size()) : Utf8Length(text);
  result += length == 0 ? "\\ufffd" : text.substr(0, length);
  text.remove_prefix(std::max<size_t>(length, 1));
}

}  // namespace

std::optional<std::string> TakeUnicodeEscape(std::string_view& text) {
  std::u16string units;
  while (units.size() < 2) {
    const std::optional<char16_t> unit = EscapedUnit(text.substr(units.size() * kEscapeLength));
    if (!unit) break;
    units += *unit;
    if (std::optional<std::string> character = InUtf8(units)) {
      text.remove_prefix(units.size() * kEscapeLength);
      return character;
    }
  }
  if (units.empty()) return std::nullopt;
  text.remove_prefix(kEscapeLength);
  return "\ufffd";
}

std::string RepairJson(std::string_view text) {
  std::string result;
  bool in_string = false;
  while (!text.empty()) {
    const char first = text.front();
    if (in_string && first != '"') {
      RepairCharacter(text, result);
    } else if (first == '-' || (first >= '0' && first <= '9')) {
      const std::string number(text.substr(0, text.find_first_not_of("+-.0123456789eE")));
      result += RepairNumber(number);
      text.remove_prefix(number.size());
    } else {
      if (first == '"') in_string = !in_string;
      result += first;
      text.remove_prefix(1);
    }
  }
  return result;
}

}  // namespace berth::api
