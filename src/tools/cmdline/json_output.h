#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace berth::cmdline {

// For -o json: indented, with a final line break. Bytes that are not UTF-8 become U+FFFD.
template <typename Json>
std::string JsonText(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace berth::cmdline
