#pragma once

#include <string>

#include "base/log_format.h"
#include "tools/cmdline/command.h"

namespace berth::cmdline {

// --log-format, for the commands that run until they are stopped.
struct LogFlag {
  std::string format = "text";

  // This struct must outlive the parsing.
  void AddTo(Command command) {
    command.Option("--log-format", format, "How to write the log").OneOf({"text", "json"}).ShowDefault();
  }
  void Apply() const { SetLogFormat(format == "json" ? LogFormat::kJson : LogFormat::kText); }
};

}  // namespace berth::cmdline
