#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

// Small helpers for reading configuration and credentials.
namespace berth::kube {

std::string_view Trimmed(std::string_view text);
// Leaves out empty parts.
std::vector<std::string_view> SplitAt(std::string_view text, char separator);
// Such text cannot go into a header.
bool HasControlCharacter(std::string_view text);

std::string ToBase64(std::string_view bytes);
// Ignores white space.
std::optional<std::string> FromBase64(std::string_view text);

// Pipes too. The error names the file and the cause.
Result<std::string> ReadWholeFile(const std::string& path);

}  // namespace berth::kube
