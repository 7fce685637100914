#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/utf8.h"

namespace berth::cel {

constexpr bool IsDigit(char c) { return c >= '0' && c <= '9'; }
constexpr bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
constexpr bool IsOneOf(char c, std::string_view set) { return set.contains(c); }
constexpr char ToLower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }
constexpr char ToUpper(char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c; }

// Digits alone, and at least one. Empty on overflow.
std::optional<uint64_t> ParseUnsigned(std::string_view digits, int base = 10);
// Empty if `text` is anything but a number within a double's range.
std::optional<double> ParseDouble(std::string_view text);
// The shortest spelling that reads back the same, as Go's %g has it.
std::string SpellDouble(double number);

// Removes and returns what precedes the first `separator`, which is dropped; or all of `text` if there is none.
std::string_view TakeUntil(std::string_view& text, char separator);
// The first `most` - 1 pieces between separators, and the rest. `separator` is not empty.
std::vector<std::string_view> Split(std::string_view text, std::string_view separator, size_t most = SIZE_MAX);

// As a CEL string literal.
std::string Quote(std::string_view text);
// Quoted, and cut to a length that suits a message.
std::string Excerpt(std::string_view text);

}  // namespace berth::cel
