#pragma once

#include <string>
#include <string_view>

namespace berth::api {

// Rewrites what Go accepts in JSON and simdjson does not. Malformed UTF-8 and lone surrogates become U+FFFD, and a
// number that fits no machine type becomes the nearest double. Syntax errors stay.
std::string RepairJson(std::string_view text);

}  // namespace berth::api
