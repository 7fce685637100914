#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "agent/node/pod_resources.h"
#include "base/string_map.h"
#include "model/machine/machine.h"

namespace berth::agent {

struct ZoneAmounts {
  int64_t capacity = 0;
  int64_t allocatable = 0;
  int64_t available = 0;

  bool operator==(const ZoneAmounts&) const = default;
};

// By NUMA node and resource.
using Zones = std::map<int, StringMap<ZoneAmounts>>;

// Counts only what the kubelet pins. What containers share, as after an init container, counts once.
Zones CountZones(const machine::Machine& machine, const Assignables& allocatable,
                 const std::vector<Assignment>& assigned);

}  // namespace berth::agent
