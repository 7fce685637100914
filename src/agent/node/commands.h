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
// it printed. An error has its exit status and its last line. `environment` has NAME=VALUE, and a PATH in it
// takes the place of the usual one.
Result<std::string> RunOnHost(const Host& host, Words words, Duration limit, const Words& environment = {});

Result<> RebootHost(const Host& host);

// Sysctls under net. and ethtool act on the caller's network, and kernel.shm* on its IPC. The agent's pod cannot simply
// have the host's network, since two agents listen on the same port during an update. Only the calling thread and its
// children move.
Result<> JoinHostNamespaces(const Host& host);

}  // namespace berth::agent
