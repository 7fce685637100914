#include "model/cel/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>

namespace berth::cel {
namespace {

bool IsContinuation(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80; }

}  // namespace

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

bool IsUtf8(std::string_view text) {
  static constexpr std::array<uint32_t, 5> kLeastOfLength = {0, 0, 0x80, 0x800, 0x10000};
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<unsigned char>(text[at++]);
    const auto length = static_cast<size_t>(std::countl_one(lead));
    if (length == 0) continue;
    if (length == 1 || length > 4) return false;
    uint32_t code_point = lead & (0x7fU >> length);
    for (size_t i = 1; i < length; ++i, ++at) {
      if (at == text.size() || !IsContinuation(text[at])) return false;
      code_point = (code_point << 6U) | (static_cast<unsigned char>(text[at]) & 0x3fU);
    }
    if (code_point < kLeastOfLength[length] || code_point > 0x10ffff) return false;
    if (code_point >= 0xd800 && code_point <= 0xdfff) return false;
  }
  return true;
}

void AppendCodePoint(std::string& text, uint32_t code_point) {
  if (code_point < 0x80) {
    text += static_cast<char>(code_point);
    return;
  }
  unsigned trailing = 1;
  if (code_point >= 0x800) ++trailing;
  if (code_point >= 0x10000) ++trailing;
  text += static_cast<char>((0xff80U >> trailing) | (code_point >> (6 * trailing)));
  while (trailing-- > 0) text += static_cast<char>(0x80U | ((code_point >> (6 * trailing)) & 0x3fU));
}

size_t CountCodePoints(std::string_view text) {
  return text.size() - static_cast<size_t>(std::ranges::count_if(text, IsContinuation));
}

size_t OffsetOfCodePoint(std::string_view text, size_t index) {
  size_t offset = 0;
  for (; index > 0 && offset < text.size(); --index) {
    ++offset;
    while (offset < text.size() && IsContinuation(text[offset])) ++offset;
  }
  return offset;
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
