#include "k8s/api/json_repair.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <limits>

#include "k8s/api/unicode.h"

namespace berth::api {
namespace {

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
  if (const std::optional<char32_t> escaped = TakeUnicodeEscape(rest)) {
    result += *escaped == kReplacementCharacter ? "\\ufffd" : text.substr(0, text.size() - rest.size());
    text = rest;
    return;
  }
  const size_t length = text.front() == '\\' ? std::min<size_t>(2, text.size()) : Utf8Length(text);
  result += length == 0 ? "\\ufffd" : text.substr(0, length);
  text.remove_prefix(std::max<size_t>(length, 1));
}

}  // namespace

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
