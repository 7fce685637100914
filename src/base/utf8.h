#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace berth {

bool IsUtf8(std::string_view text);
// The length of the character that starts `text`, or zero if it is malformed.
size_t Utf8Length(std::string_view text);
// The number, from 1, of the first line that is not UTF-8 or has a NUL. Nothing if all are text.
std::optional<int> FirstLineNotText(std::string_view text);

// `character` is no surrogate.
std::string InUtf8(char32_t character);
// Nothing if it has a lone surrogate.
std::optional<std::string> InUtf8(std::u16string_view text);
// A file's bytes without their byte order mark, and converted if the mark says UTF-16. Nothing if they are not that.
std::optional<std::string> WithoutByteOrderMark(std::string_view bytes);

size_t CountCodePoints(std::string_view text);
// Where the code point of that index starts, or the size of `text` if there are too few.
size_t OffsetOfCodePoint(std::string_view text, size_t index);

}  // namespace berth
