#pragma once

#include "agent/node/host.h"
#include "agent/runtime/program.h"
#include "base/process.h"
#include "base/result.h"

namespace berth::agent {

// Starts `program` in the host's namespaces and outside the agent's pod. `launch` gives its files and its lifetime.
Result<Process> StartProgram(const Host& host, const Program& program, Launch launch);

}  // namespace berth::agent
