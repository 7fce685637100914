#pragma once

#include <optional>

#include "agent/node/driver_files.h"
#include "agent/node/host.h"
#include "base/result.h"

namespace berth::agent {

// Puts the program of agent/hook on the host, and has every container of `driver` run it. With `driver_branch`, such as
// 535, an image's CUDA forward-compatibility libraries are used if they are of a later one.
Result<> AddContainerHook(const Host& host, std::optional<int64_t> driver_branch, DriverFiles& driver);

}  // namespace berth::agent
