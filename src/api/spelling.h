#pragma once

#include <string_view>

namespace berth::api {

// Whether `word` differs from `known` only by case and a slip of the keyboard, or two if `known` is long.
bool IsMisspelling(std::string_view word, std::string_view known);

}  // namespace berth::api
