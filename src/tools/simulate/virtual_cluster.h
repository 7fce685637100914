#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/engine/engine.h"

namespace berth::simulate {

// What stands around an engine in a real cluster: the API server, the claim controller and the kubelets. Each acts at
// once and never fails. Objects are stored in the engine alone.
class VirtualCluster {
 public:
  explicit VirtualCluster(core::Policy policy) : engine_(std::move(policy)) {}

  core::Engine& engine() { return engine_; }

  void Bind(const core::Binding& binding, Instant now);
  void Release(const core::ClaimRelease& release);
  // These two free the pod's devices. The first keeps it as Succeeded, which its gang must know while others run.
  void Finish(const std::string& pod_key);
  api::Pod Delete(const std::string& pod_key);
  // The controller of a deleted pod makes another of the same name.
  void Recreate(const api::Pod& old, Instant now);
  // Shows the node as it is, or with the taints that it gets when its kubelet falls silent.
  void SetNode(api::Node node, bool reachable);
  // Of a running pod: the allocations for which it is the first consumer.
  [[nodiscard]] std::vector<const api::Allocation*> AllocationsOf(const api::Pod& pod) const;

 private:
  void Unreserve(const api::Pod& pod);

  core::Engine engine_;
  int64_t replacements_ = 0;
};

}  // namespace berth::simulate
