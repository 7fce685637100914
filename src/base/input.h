#pragma once

#include <cstddef>
#include <string>

#include "base/result.h"

// Reads whole files and pipes, within a limit. An error is "file: cause".
namespace berth {

Result<std::string> ReadFileUpTo(const std::string& path, size_t most_bytes);
// The same for a path from the command line, where "-" is standard input.
Result<std::string> ReadInputUpTo(const std::string& path, size_t most_bytes);

}  // namespace berth
