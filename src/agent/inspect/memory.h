#pragma once

#include <set>
#include <string>

#include "agent/node/host.h"
#include "agent/node/state.h"
#include "base/result.h"
#include "base/string_map.h"

namespace berth::agent {

// What a restarted agent must know before the API server answers, or could not learn again.
struct NodeMemory {
  std::string runtime;
  // By the GPUs' names.
  std::set<std::string> cordoned;
  // The fatal Xids of this boot, by UUID.
  StringMap<Fault> faults;

  bool operator==(const NodeMemory&) const = default;
};

// Empty if nothing was stored. A damaged file is logged, and costs only what it held.
NodeMemory RecallNode(const Host& host);
Result<> RememberNode(const Host& host, const NodeMemory& memory);

}  // namespace berth::agent
