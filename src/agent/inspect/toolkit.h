#pragma once

#include "agent/node/host.h"
#include "base/result.h"

namespace berth::agent {

// NVIDIA's container runtime gives a container whichever GPUs NVIDIA_VISIBLE_DEVICES names, and CUDA images name all.
// With `closed`, the toolkit's own setting keeps that to privileged containers. Without it, the setting goes back to
// what it was, which a comment in the file holds. Returns whether a file was changed.
Result<bool> GuardToolkit(const Host& host, bool closed);

}  // namespace berth::agent
