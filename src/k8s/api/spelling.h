#pragma once

#include <string_view>

namespace berth::api {

// Whether `word` differs from `known` only by case and a slip of the keyboard, or two if `known` is long.
bool IsMisspelling(std::string_view word, std::string_view known);

// False for text with, say, a no-break space or a full-width letter, which looks right and matches nothing.
bool IsPrintableAscii(std::string_view text);

}  // namespace berth::api
