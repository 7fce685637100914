#include "tools/cmdline/report.h"

#include <fmt/core.h>

#include <cstdio>

#include "base/log.h"
#include "base/log_format.h"

namespace berth::cmdline {

std::string Printable(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const auto next = static_cast<unsigned char>(i + 1 < text.size() ? text[i + 1] : 0);
    if (byte == '\n') {
      result += "\\n";
    } else if (byte < 0x20 || byte == 0x7f) {
      result += fmt::format("\\x{:02x}", byte);
    } else if (byte == 0xc2 && next >= 0x80 && next < 0xa0) {  // The C1 controls, in UTF-8.
      result += fmt::format("\\u{:04x}", next);
      ++i;
    } else {
      result += text[i];
    }
  }
  return result;
}

void ReportWarning(std::string_view text) {
  if (CurrentLogFormat() == LogFormat::kJson) return LogWarning(text);
  (void)std::fprintf(stderr, "warning: %s\n", Printable(text).c_str());
}

int ReportFailure(const Error& error) {
  if (CurrentLogFormat() == LogFormat::kJson) {
    LogError(error.message);
  } else {
    (void)std::fprintf(stderr, "error: %s\n", Printable(error.message).c_str());
  }
  return kExitFailure;
}

}  // namespace berth::cmdline
