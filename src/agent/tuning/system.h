#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/node/host.h"
#include "base/result.h"
#include "base/time.h"
#include "machine/machine.h"
#include "tuning/hardware.h"

namespace berth::agent {

using Words = std::vector<std::string>;

// Runs the program at words[0], a path of the host's, with the host's root as its own and with no shell. Returns what
// it printed. An error has its exit status and its last line.
Result<std::string> RunOnHost(const Host& host, const Words& words, Duration limit);

// The operating system of a host. All paths are the host's own, and nothing here leaves its root. Every call blocks.
struct System {
  Host host;
  // Replaced in tests.
  std::function<Result<std::string>(const Host&, const Words&, Duration)> runner = RunOnHost;

  // The file's text without the white space around it. Empty if it cannot be read.
  [[nodiscard]] std::string Text(const std::string& path) const;
  // The paths that exist and match `pattern`, which may have `*` for any part of a file name. In natural order.
  [[nodiscard]] std::vector<std::string> Glob(std::string_view pattern) const;

  [[nodiscard]] std::optional<std::string> FindProgram(const std::string& name) const;
  // words[0] is a path, or a name to look for.
  [[nodiscard]] Result<std::string> Run(Words words, Duration limit = std::chrono::minutes(5)) const;
  [[nodiscard]] bool RunsSystemd() const { return host.Has("/run/systemd/system"); }

  // Adds what only the running system can tell.
  [[nodiscard]] tuning::Hardware HardwareOf(machine::Machine machine) const;
};

}  // namespace berth::agent
