#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/node/host.h"
#include "base/result.h"
#include "base/time.h"

// The host's own commands, such as systemctl.
namespace berth::agent {

using Words = std::vector<std::string>;

// `name` is a path of the host's, or a name to look for.
std::optional<std::string> FindHostProgram(const Host& host, const std::string& name);

// Runs the program words[0] with the host's root as its own and with no shell, and blocks until it ends. Returns what
// it printed. An error has its exit status and its last line.
Result<std::string> RunOnHost(const Host& host, Words words, Duration limit);

}  // namespace berth::agent
