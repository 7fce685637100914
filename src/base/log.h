#pragma once

#include <string_view>

namespace berth {

// One timestamped line each on standard error. Control characters in the text are escaped.
void LogInfo(std::string_view text);
void LogWarning(std::string_view text);
void LogError(std::string_view text);

}  // namespace berth
