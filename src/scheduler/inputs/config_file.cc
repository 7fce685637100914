#include "scheduler/inputs/config_file.h"

#include <filesystem>

#include "base/log.h"

namespace berth::scheduler {

ConfigFile::ConfigFile(kube::Loop& loop, std::string path, std::string text, std::function<void(Config)> changed)
    : loop_(loop),
      path_(std::move(path)),
      changed_(std::move(changed)),
      handled_(std::move(text)),
      last_seen_(handled_),
      timer_(loop.After(kPoll, [this] { Poll(); })) {}

void ConfigFile::Poll() {
  // A pipe gives its text once. Another read would find it empty, or wait.
  if (std::error_code error; std::filesystem::is_other(path_, error)) return;
  timer_ = loop_.After(kPoll, [this] { Poll(); });
  const Result<std::string> text = ReadConfigText(path_);
  const std::optional<std::string> seen = text ? std::optional(*text) : std::nullopt;
  // A file caught half written may be valid, and lack its pause. So it must read the same twice.
  if (std::exchange(last_seen_, seen) != seen || handled_ == seen) return;
  handled_ = seen;
  const Result<Config> config = text ? ParseConfig(*text, path_) : std::unexpected(text.error());
  if (!config) return LogError("keeping the last good configuration: " + config.error().message);
  LogInfo("read the changed configuration in " + path_);
  changed_(*config);
}

}  // namespace berth::scheduler
