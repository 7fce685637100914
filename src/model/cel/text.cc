#include "model/cel/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace berth::cel {

std::optional<uint64_t> ParseUnsigned(std::string_view digits, int base) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, base);
  if (error != std::errc() || end != digits.end()) return std::nullopt;
  return number;
}

std::optional<double> ParseDouble(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (end != text.end()) return std::nullopt;
  if (error == std::errc()) return number;
  const bool underflow = error == std::errc::result_out_of_range && (text.contains("e-") || text.contains("E-"));
  return underflow ? std::optional(0.0) : std::nullopt;
}

std::string SpellDouble(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "+Inf" : "-Inf";
  const bool plain = number == 0 || (std::abs(number) >= 1e-4 && std::abs(number) < 1e6);
  std::array<char, 32> buffer{};
  const std::chars_format style = plain ? std::chars_format::fixed : std::chars_format::scientific;
  return {buffer.begin(), std::to_chars(buffer.begin(), buffer.end(), number, style).ptr};
}

std::string_view TakeUntil(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

std::vector<std::string_view> Split(std::string_view text, std::string_view separator, size_t most) {
  std::vector<std::string_view> pieces;
  while (pieces.size() + 1 < most) {
    const size_t end = text.find(separator);
    if (end == std::string_view::npos) break;
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + separator.size());
  }
  pieces.push_back(text);
  return pieces;
}

std::string Quote(std::string_view text) {
  constexpr std::string_view kSpecial = "\a\b\f\n\r\t\v\\\"";
  constexpr std::string_view kEscaped = "abfnrtv\\\"";
  std::string quoted = "\"";
  for (const char c : text) {
    const size_t special = kSpecial.find(c);
    if (special != std::string_view::npos) quoted += '\\';
    quoted += special == std::string_view::npos ? c : kEscaped[special];
  }
  return quoted + '"';
}

std::string Excerpt(std::string_view text) {
  const size_t end = OffsetOfCodePoint(text, 80);
  return Quote(text.substr(0, end)) + (end < text.size() ? "..." : "");
}

}  // namespace berth::cel
