#pragma once

#include <string>

#include "agent/config.h"
#include "base/result.h"
#include "tools/cmdline/command.h"

namespace berth::agent {

// The flags of every command that looks at the node.
struct HostFlags {
  std::string config;
  std::string root = "/";
  std::string node_name;

  // Adds --config and --host-root. This struct must outlive the parsing.
  void AddTo(cmdline::Command command);
  void AddNodeNameTo(cmdline::Command command);

  // With its host filled in.
  [[nodiscard]] Result<Config> Load() const;
};

}  // namespace berth::agent
