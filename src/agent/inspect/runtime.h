#pragma once

#include <string_view>

#include "agent/node/host.h"
#include "base/result.h"

namespace berth::agent {

// Whether the container runtime gives containers their CDI devices; one that cannot starts them without, in silence.
// `runtime` is as the Node states it, such as "containerd://1.7.24". The error says what to change.
Result<> CheckCdi(const Host& host, std::string_view runtime);

}  // namespace berth::agent
