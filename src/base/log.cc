#include "base/log.h"

#include <fmt/core.h>

#include <cstdio>
#include <string>

#include "base/time.h"

namespace berth {
namespace {

void WriteLine(std::string_view level, std::string_view text) {
  const Instant now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
  std::string line = fmt::format("{} {} ", FormatMicroTime(now), level);
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '\n') {
      line += "\\n";
    } else if (byte < 0x20 || byte == 0x7f) {
      line += fmt::format("\\x{:02x}", byte);
    } else {
      line += c;
    }
  }
  line += '\n';
  // One write, so that the lines of different threads never mix.
  (void)std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace

void LogInfo(std::string_view text) { WriteLine("info", text); }

void LogWarning(std::string_view text) { WriteLine("warning", text); }

void LogError(std::string_view text) { WriteLine("error", text); }

}  // namespace berth
