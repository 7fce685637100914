#pragma once

#include <string>

namespace berth::cli {

struct SandboxOptions {
  // Empty for this user's default.
  std::string folder;
  // The rest are for `up` alone.
  int nodes = 2;
  int gpus_per_node = 8;
  bool no_scheduler = false;
};

// Starts a sandbox and prints how to reach it, in a form that a shell can evaluate.
int RunSandboxUp(const SandboxOptions& options);

int RunSandboxDown(const SandboxOptions& options);

}  // namespace berth::cli
