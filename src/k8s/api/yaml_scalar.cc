#include "k8s/api/yaml_scalar.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <initializer_list>

#include "k8s/api/document_tree.h"

namespace berth::api {
namespace {

bool IsOneOf(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, text) != words.end();
}

std::optional<uint64_t> ParseYamlInteger(std::string_view digits) {
  int base = 10;
  if (digits.size() > 1 && digits.front() == '0') {
    const int prefix = std::tolower(static_cast<unsigned char>(digits[1]));
    base = 8;
    if (prefix == 'x') base = 16;
    if (prefix == 'b') base = 2;
    if (prefix == 'x' || prefix == 'b' || prefix == 'o') digits.remove_prefix(2);
  }
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc() || end != digits.end()) return std::nullopt;
  return value;
}

std::optional<std::string> ResolveNumber(std::string_view text) {
  std::string plain(text);
  if (!plain.starts_with('.')) std::erase(plain, '_');
  std::string_view digits = plain;
  const std::string_view sign = digits.starts_with('-') ? "-" : "";
  if (digits.starts_with('-') || digits.starts_with('+')) digits.remove_prefix(1);
  if (digits.find_first_of(".0123456789") != 0) return std::nullopt;
  if (const std::optional<uint64_t> integer = ParseYamlInteger(digits)) {
    return fmt::format("{}{}", *integer == 0 ? "" : sign, *integer);
  }
  double real = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), real);
  if (error != std::errc() || end != digits.end()) return std::nullopt;
  return fmt::format("{}{}", sign, real);
}

}  // namespace

std::optional<std::string> ResolvePlainScalar(std::string_view text, int line) {
  if (IsOneOf(text, {"", "~", "null", "Null", "NULL"})) return "null";
  if (IsOneOf(text, {"y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"})) return "true";
  if (IsOneOf(text, {"n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"})) return "false";
  if (!std::string_view("+-.0123456789").contains(text.front())) return std::nullopt;
  const std::string_view magnitude = text.substr(text.front() == '+' || text.front() == '-' ? 1 : 0);
  if (IsOneOf(magnitude, {".inf", ".Inf", ".INF"}) || IsOneOf(text, {".nan", ".NaN", ".NAN"})) {
    throw SyntaxError(line, fmt::format("{} is not a finite number; put it in quotes if it is a string", text));
  }
  return ResolveNumber(text);
}

}  // namespace berth::api
