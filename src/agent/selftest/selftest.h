#pragma once

#include <functional>
#include <string>

#include "agent/cuda/probe.h"
#include "agent/node/host.h"
#include "model/machine/machine.h"

// Proves a node's GPUs, with no cluster. It changes no setting.
namespace berth::agent::selftest {

struct Step {
  // "survey", "files", "health", "kernel", "metrics", "bandwidth" or "memory-limit"
  std::string name;
  // "gpu-3", or empty for a step of the whole node.
  std::string gpu;
  cuda::Verdict verdict;
};

// With `quick`, it goes no further than the kernel. It calls `done` after each step, since the next may hang.
void Run(const Host& host, const machine::Machine& machine, bool quick, const std::function<void(const Step&)>& done);

}  // namespace berth::agent::selftest
