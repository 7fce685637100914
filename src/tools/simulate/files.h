#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace berth::simulate {

// "-" is standard output. An error names the file and the cause.
Result<> WriteFile(const std::string& path, std::string_view text);

}  // namespace berth::simulate
