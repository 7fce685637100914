#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace berth::api {

// The JSON null, boolean or number that an unquoted YAML 1.1 scalar means to kubectl, or nothing if it is a string.
// Throws SyntaxError, for that line, on infinity and NaN.
std::optional<std::string> ResolvePlainScalar(std::string_view text, int line);

}  // namespace berth::api
