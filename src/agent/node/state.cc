#include "agent/node/state.h"

#include <algorithm>

namespace berth::agent {

std::string Fault::Describe() const {
  return kind == Kind::kLost ? "lost from the bus" : "fatal Xid " + std::to_string(xid);
}

const NodeGpu* NodeState::FindGpu(std::string_view id) const {
  const auto found = std::ranges::find_if(gpus, [&](const NodeGpu& gpu) { return gpu.uuid == id || gpu.name() == id; });
  return found == gpus.end() ? nullptr : &*found;
}

std::vector<nvml::MigInstance> NodeState::InstancesOn(const NodeGpu& gpu) const {
  if (!gpu.mig_enabled) return {};
  return nvml->MigInstances(gpu.uuid).value_or(std::vector<nvml::MigInstance>());
}

}  // namespace berth::agent
