#pragma once

#include <cstdint>

namespace berth {

// A JSON line is an object with the keys time, level and message.
enum class LogFormat : uint8_t { kText, kJson };

// For the whole process.
void SetLogFormat(LogFormat format);
LogFormat CurrentLogFormat();

}  // namespace berth
