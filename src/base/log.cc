#include "base/log.h"

#include <fmt/core.h>

#include <atomic>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <string>

#include "base/log_format.h"
#include "base/time.h"

namespace berth {
namespace {

std::atomic<LogFormat> log_format = LogFormat::kText;

std::string JsonLine(std::string_view time, std::string_view level, std::string_view text) {
  const std::string message = nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return fmt::format(R"({{"time":"{}","level":"{}","message":{}}})", time, level, message);
}

std::string TextLine(std::string_view time, std::string_view level, std::string_view text) {
  std::string line = fmt::format("{} {} ", time, level);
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
  return line;
}

void WriteLine(std::string_view level, std::string_view text) {
  const std::string time = FormatMicroTime(std::chrono::floor<Duration>(std::chrono::system_clock::now()));
  std::string line = log_format == LogFormat::kJson ? JsonLine(time, level, text) : TextLine(time, level, text);
  line += '\n';
  // One write, so that the lines of different threads never mix.
  (void)std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace

void SetLogFormat(LogFormat format) { log_format = format; }

LogFormat CurrentLogFormat() { return log_format; }

void LogInfo(std::string_view text) { WriteLine("info", text); }

void LogWarning(std::string_view text) { WriteLine("warning", text); }

void LogError(std::string_view text) { WriteLine("error", text); }

}  // namespace berth
