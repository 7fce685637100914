#pragma once

#include <string_view>

namespace berth::api {

// The key of a taint that decoding gives a device that berth would misallocate. Its value is the field to blame, and no
// toleration lifts it.
inline constexpr std::string_view kUnsupportedFieldTaint = "berth.dev/unsupported-field";

}  // namespace berth::api
