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
  // The pod goes, and its controller makes another of the same name.
  void Replace(const std::string& pod_key, Instant now);
  // Of a running pod: the allocations for which it is the first consumer.
  [[nodiscard]] std::vector<const api::Allocation*> AllocationsOf(const api::Pod& pod) const;

 private:
  void Unreserve(const api::Pod& pod);

  core::Engine engine_;
  int64_t replacements_ = 0;
};

}  // namespace berth::simulate
