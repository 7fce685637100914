#pragma once

#include <functional>
#include <optional>
#include <string>

#include "k8s/client/loop.h"
#include "scheduler/inputs/config.h"

namespace berth::scheduler {

// Follows a configuration file by its contents, which works for any way of replacing it, a mounted ConfigMap's
// included. An edit that cannot be read is logged once, and changes nothing.
class ConfigFile {
 public:
  static constexpr Duration kPoll = std::chrono::milliseconds(250);

  // `text` is what the file held when its owner last read it.
  ConfigFile(kube::Loop& loop, std::string path, std::string text, std::function<void(Config)> changed);

 private:
  void Poll();

  kube::Loop& loop_;
  std::string path_;
  std::function<void(Config)> changed_;
  // Each absent if the file could not be read.
  std::optional<std::string> handled_;
  std::optional<std::string> last_seen_;
  kube::Handle timer_;
};

}  // namespace berth::scheduler
