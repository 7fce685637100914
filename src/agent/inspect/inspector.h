#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "agent/inspect/memory.h"
#include "agent/inspect/rivals.h"
#include "agent/node/host.h"
#include "agent/node/state.h"
#include "k8s/client/event_loop.h"
#include "k8s/runtime/watches.h"

namespace berth::agent {

struct InspectionSettings {
  bool assume_cdi = false;
  // Whether Xids and lost GPUs count as faults.
  bool health = true;
  // Those that a program causes, and that leave the GPU sound.
  std::set<uint64_t> application_xids = {13, 31, 43, 45, 68, 109};
};

// The one writer of the NodeState: takes the node through bring-up, and then follows its GPUs' health, cordons and
// rivals.
class Inspector {
 public:
  // `changed` is called from the loop: once at the start, and after each change to the state.
  Inspector(kube::EventLoop& loop, live::Watches& watches, const Host& host, machine::Machine machine,
            InspectionSettings settings, std::function<void()> changed);

  [[nodiscard]] const NodeState& state() const { return state_; }
  void NotePublication(bool offering, const std::string& unpublished);

 private:
  void Tick();
  void PutNode(api::Json node);

  void BringUp();
  [[nodiscard]] Result<> FindGpus();
  [[nodiscard]] Result<> ValidateGpus();
  void Reach(Step step, const std::string& obstacle);

  void TakeXids();
  // Derives each GPU's fault, cordon and rival, and tells of whatever has changed.
  void Settle();
  void Announce();

  kube::EventLoop& loop_;
  const Host& host_;
  InspectionSettings settings_;
  std::function<void()> changed_;
  NodeState state_;
  Rivals rivals_;
  NodeMemory memory_;
  // As last stored, and as last announced.
  NodeMemory stored_;
  std::vector<NodeGpu> announced_;
  std::set<std::string> watched_;
  StringMap<Instant> lost_;
  Duration next_survey_{};
  Duration next_look_{};
  kube::Handle tick_;
  kube::Handle announcement_;
};

}  // namespace berth::agent
