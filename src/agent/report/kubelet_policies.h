#pragma once

#include <string>

#include "agent/node/host.h"
#include "base/string_map.h"

namespace berth::agent {

// topologyManagerPolicy, topologyManagerScope, cpuManagerPolicy and memoryManagerPolicy, from the running kubelet's
// configuration file, drop-ins and flags. Empty if neither the kubelet's process nor its file is found.
StringMap<std::string> ReadKubeletPolicies(const Host& host);

}  // namespace berth::agent
