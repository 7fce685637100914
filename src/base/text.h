#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

// Small helpers for reading text.
namespace berth {

std::string_view Trimmed(std::string_view text);
// Leaves out empty parts.
std::vector<std::string_view> SplitAt(std::string_view text, char separator);
// The parts between white space.
std::vector<std::string_view> WordsIn(std::string_view text);
// Digits and nothing else, within 63 bits.
std::optional<int64_t> ParseWholeNumber(std::string_view text);
// Such text cannot go into a header.
bool HasControlCharacter(std::string_view text);

std::string ToBase64(std::string_view bytes);
// Ignores white space.
std::optional<std::string> FromBase64(std::string_view text);

// Pipes too. The error names the file and the cause.
Result<std::string> ReadWholeFile(const std::string& path);

}  // namespace berth
