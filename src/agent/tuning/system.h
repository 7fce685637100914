#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agent/node/commands.h"
#include "agent/node/host.h"
#include "base/result.h"
#include "base/time.h"
#include "model/machine/machine.h"
#include "model/tuning/hardware.h"

namespace berth::agent {

// The operating system of a host. All paths are the host's own, and nothing here leaves its root. Every call blocks.
struct System {
  Host host;

  // The file's text without the white space around it. Empty if it cannot be read.
  [[nodiscard]] std::string Text(const std::string& path) const;
  // The paths that exist and match `pattern`, which may have `*` for any part of a file name. In natural order.
  [[nodiscard]] std::vector<std::string> Glob(std::string_view pattern) const;

  [[nodiscard]] std::optional<std::string> FindProgram(const std::string& name) const {
    return FindHostProgram(host, name);
  }
  // words[0] is a path, or a name to look for.
  [[nodiscard]] Result<std::string> Run(Words words, Duration limit = std::chrono::minutes(5)) const {
    return RunOnHost(host, std::move(words), limit);
  }
  [[nodiscard]] bool RunsSystemd() const { return host.Has("/run/systemd/system"); }

  // Adds what only the running system can tell.
  [[nodiscard]] tuning::Hardware HardwareOf(machine::Machine machine) const;
};

}  // namespace berth::agent
