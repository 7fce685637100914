#include "agent/node/state.h"

#include <algorithm>

namespace berth::agent {

std::string_view GpuNameOf(std::string_view device) {
  constexpr std::string_view kPrefix = "gpu-";
  return device.starts_with(kPrefix) ? device.substr(0, device.find('-', kPrefix.size())) : device;
}

std::string Fault::Describe() const {
  switch (kind) {
    case Kind::kLost:
      return "lost from the bus";
    case Kind::kRemapFailed:
      return "a memory row could not be remapped";
    case Kind::kNeedsReset:
      return "the driver asks for a reset";
    case Kind::kNeedsReboot:
      return "the driver asks for a reboot";
    case Kind::kDraining:
      return "the driver asks for a reset after the GPU's work has ended";
    case Kind::kRepeated:
      return "a repair has not helped";
    case Kind::kUnresponsive:
      return "the driver does not answer";
    case Kind::kXid:
      break;
  }
  return "fatal Xid " + std::to_string(xid);
}

std::optional<Fault::Kind> FaultKindOf(nvml::Condition condition) {
  switch (condition) {
    case nvml::Condition::kLost:
      return Fault::Kind::kLost;
    case nvml::Condition::kRemapFailed:
      return Fault::Kind::kRemapFailed;
    case nvml::Condition::kNeedsReset:
      return Fault::Kind::kNeedsReset;
    case nvml::Condition::kNeedsReboot:
      return Fault::Kind::kNeedsReboot;
    case nvml::Condition::kDraining:
      return Fault::Kind::kDraining;
    case nvml::Condition::kSound:
      break;
  }
  return std::nullopt;
}

const NodeGpu* NodeState::FindGpu(std::string_view id) const {
  const auto found = std::ranges::find_if(gpus, [&](const NodeGpu& gpu) { return gpu.uuid == id || gpu.name() == id; });
  return found == gpus.end() ? nullptr : &*found;
}

}  // namespace berth::agent
