#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/inspect/memory.h"
#include "agent/inspect/settings.h"
#include "agent/node/driver_lane.h"
#include "agent/node/state.h"
#include "base/string_map.h"

namespace berth::agent {

// Asks the driver for Xids, and each GPU how it is and which MIG instances it has. No question waits for another GPU's.
class HealthWatch {
 public:
  // Keeps references to all four. It writes the GPUs' Xids and instances, and the memory's faults.
  HealthWatch(kube::Loop& loop, const InspectionSettings& settings, NodeState& state, NodeMemory& memory)
      : loop_(loop), settings_(settings), state_(state), memory_(memory) {}

  // Begins the questions that are due.
  void Tick();
  // Asks the GPUs that have never answered, so that none is offered unseen.
  live::Task<> AskNewGpus();
  [[nodiscard]] std::optional<Fault> FaultOf(const NodeGpu& gpu) const;
  // For a GPU with a fault. What it says of itself counts beside its Xid.
  [[nodiscard]] tuning::Remedy RemedyOf(const NodeGpu& gpu) const;

 private:
  struct Watched {
    DriverLane lane;
    Duration due{};
    bool answered = false;
    std::optional<Fault> fault;
  };

  [[nodiscard]] bool IsFatal(uint64_t xid) const;
  void Note(Watched& watched, std::optional<Fault::Kind> kind) const;
  live::Task<> TakeXids();
  live::Attempt Ask(std::string uuid);
  live::Task<> AskAside(std::string uuid);

  kube::Loop& loop_;
  const InspectionSettings& settings_;
  NodeState& state_;
  NodeMemory& memory_;
  DriverLane xids_;
  // By UUID.
  StringMap<Watched> watched_;
  live::TaskSet asking_;
};

}  // namespace berth::agent
