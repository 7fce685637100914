#pragma once

#include <set>
#include <string>

#include "agent/node/part.h"
#include "agent/plugin/resource_server.h"

namespace berth::agent::plugin {

// Offers whole GPUs as nvidia.com/gpu, and the MIG instances that exist as nvidia.com/mig-PROFILE.
class DevicePlugin {
 public:
  explicit DevicePlugin(const Context& context) : context_(context) {}

  // To be called whenever the NodeState has changed. The GPUs named in `withheld`, as "gpu-3", count as unhealthy.
  void Offer(std::set<std::string> withheld);
  [[nodiscard]] Result<> Published() const;

 private:
  void Refresh();

  const Context& context_;
  std::set<std::string> withheld_;
  Result<> cdi_;
  // By resource.
  StringMap<ResourceServer> servers_;
  kube::Handle timer_;
};

}  // namespace berth::agent::plugin
