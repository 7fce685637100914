#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "agent/cuda/probe.h"
#include "agent/node/driver_files.h"
#include "agent/node/host.h"

namespace berth::agent::cuda {

// The memory that the test `limit` expects to be held to.
inline constexpr int64_t kProbeLimitBytes = int64_t{1} << 30;

struct Probe {
  // As `berth-agent probe` takes it: "start", "kernel", "bandwidth" or "limit".
  std::string test;
  // Of a GPU or a MIG instance. Empty to leave the choice to MPS.
  std::string uuid;
  // More of its environment, as NAME=VALUE.
  std::vector<std::string> env;
  // Optional. Called after a test that has passed, while the child still holds the GPU.
  std::function<void(pid_t)> meanwhile;
};

// Runs the test in a child process, on the libraries that a container would get. Blocks, and with a hung driver may do
// so for ever.
Verdict RunProbe(const Host& host, const DriverFiles& driver, const Probe& probe);

}  // namespace berth::agent::cuda
