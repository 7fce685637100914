#pragma once

#include <set>
#include <span>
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
  // The rest is by UUID too. The number in each GPU's name, so that claims and cordons stay with their GPU.
  StringMap<int> numbers;
  // Those in a MIG mode that lasts only while the driver is loaded, and those that are to get that mode back.
  std::set<std::string> in_mig_mode;
  std::set<std::string> owed_mig_mode;
  // Those on which CUDA has been tried since the driver was loaded.
  std::set<std::string> tested;
  bool released = false;
  StringMap<std::vector<Repair>> repairs;
  // The MIG layout that each has been given, as MigLayout describes it.
  StringMap<std::string> layouts;
  // The values of the Node's labels for these, or empty.
  std::string layout_name;
  std::string replicas;

  // The driver has been loaded afresh, or may be.
  void ForgetDriver();
  // Gives each GPU the name that it had, and a new one that of its minor number, if that is free.
  void Name(std::span<nvml::Gpu> gpus);

  bool operator==(const NodeMemory&) const = default;
};

// Empty if nothing was stored. A damaged file is logged, and costs only what it held.
NodeMemory RecallNode(const Host& host);
Result<> RememberNode(const Host& host, const NodeMemory& memory);

}  // namespace berth::agent
