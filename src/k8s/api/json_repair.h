#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace berth::api {

// Rewrites what Go accepts in JSON and simdjson does not. Malformed UTF-8 and lone surrogates become U+FFFD, and a
// number that fits no machine type becomes the nearest double. Syntax errors stay.
std::string RepairJson(std::string_view text);

// Removes an escape of the form \uXXXX, or a surrogate pair of them, from the start of `text`, and gives it in UTF-8.
// A lone surrogate gives U+FFFD, and anything else nothing.
std::optional<std::string> TakeUnicodeEscape(std::string_view& text);

}  // namespace berth::api
