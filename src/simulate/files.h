#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/result.h"

// "-" is standard input or output. An error names the file and the cause.
namespace berth::simulate {

Result<std::string> ReadFile(const std::string& path, size_t most_bytes);
Result<> WriteFile(const std::string& path, std::string_view text);

}  // namespace berth::simulate
