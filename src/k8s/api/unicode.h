#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace berth::api {

inline constexpr char32_t kReplacementCharacter = 0xfffd;

// The length of the UTF-8 character that starts `text`, which is not empty, or zero if it is malformed.
size_t Utf8Length(std::string_view text);
void AppendUtf8(std::string& text, char32_t character);

// `bytes` in UTF-8 without a byte order mark, or nothing if a mark says UTF-16 and they are not.
std::optional<std::string> ToUtf8(std::string_view bytes);

// Removes a JSON escape of the form \uXXXX, or a surrogate pair of them, from the start of `text`. A lone surrogate
// gives U+FFFD, and anything else nothing.
std::optional<char32_t> TakeUnicodeEscape(std::string_view& text);

}  // namespace berth::api
