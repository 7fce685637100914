#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "base/time.h"

// Text and numbers as spreadsheets and people write them.
namespace berth::simulate {

// `bytes`, which must be UTF-8 or UTF-16 with a byte order mark, in UTF-8 with \n for line ends.
Result<std::string> DecodeText(std::string_view bytes);

// Without the spaces around it, those that do not break or show included.
std::string_view Stripped(std::string_view text);

// A finite number from a table whose cells have this separator. The error is a predicate, such as "is not a number".
Result<double> ReadNumber(std::string_view text, char separator);

// Whether the text begins as an ISO 8601 date does, with a year and a hyphen.
bool LooksLikeDate(std::string_view text);
// ISO 8601, or that with a space for the T. The seconds or the whole time of day may be left out, and UTC is the zone
// unless another is given. The error is a predicate too.
Result<Instant> ReadDateTime(std::string_view text);

}  // namespace berth::simulate
