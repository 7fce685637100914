#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>

#include "agent/node/part.h"
#include "agent/plugin/settings.h"
#include "agent/runtime/holdings.h"
#include "k8s/runtime/task.h"

namespace berth::agent::plugin {

// Whether a pod holds any of the GPU in a way that `mode` would not notice. The scheduler counts every claim, and the
// kubelet every device that has the same resource and ID as one that is offered.
bool IsHeldOtherwise(const NodeGpu& gpu, std::span<const nvml::MigInstance> instances, const Holdings& held, Mode mode);

// Finds the GPUs that pods still hold from the other mode, from another plugin or with other replicas, and waits for
// those pods to end.
class Handover {
 public:
  // `changed` is called after each question to the kubelet.
  Handover(const Context& context, Mode mode, std::function<void()> changed);

  // To be called whenever the NodeState has changed.
  void Update();
  // Leaves claims out of account, where a checkpoint tells which of them hold a GPU.
  void IgnoreClaims() { ignores_claims_ = true; }

  // Whether the first question is still open.
  [[nodiscard]] bool pending() const { return !asked_ && HasUnfreedGpu(); }
  // Why the last question got no answer.
  [[nodiscard]] const Result<>& kubelet() const { return kubelet_; }
  // By UUID: those that are known to be free, and those that were held at the last answer.
  [[nodiscard]] const std::set<std::string>& free() const { return free_; }
  [[nodiscard]] const std::set<std::string>& held() const { return held_; }

 private:
  [[nodiscard]] bool HasUnfreedGpu() const;
  void Note(Holdings holdings);
  live::Task<> AwaitHolders();

  const Context& context_;
  Mode mode_;
  std::function<void()> changed_;
  bool ignores_claims_ = false;
  bool asked_ = false;
  Result<> kubelet_;
  std::set<std::string> free_;
  std::set<std::string> held_;
  // How many each GPU had when it was found free. With another number, its devices have other names.
  StringMap<int> replicas_;
  live::TaskSet asking_;
};

}  // namespace berth::agent::plugin
