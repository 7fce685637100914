#pragma once

#include <string>
#include <vector>

#include "agent/node/host.h"
#include "agent/runtime/program.h"
#include "base/descriptor.h"
#include "base/result.h"

namespace berth::agent {

// All that a child needs to become a program of the host's. It is gathered before the fork, since the child of a
// process with threads may make nothing but system calls.
class Launch {
 public:
  static Result<Launch> Plan(const Host& host, const Program& program);

  // In the child. If it fails, it says why on `output`.
  [[noreturn]] void Execute(int input, int output) const;

 private:
  Launch() = default;

  Program program_;
  // They point into `program_`, whose strings stay where they are when it moves.
  std::vector<char*> argv_;
  std::vector<char*> envp_;
  // Both are empty unless the agent is in a container.
  std::vector<Descriptor> host_namespaces_;
  std::vector<std::string> host_cgroups_;
};

}  // namespace berth::agent
