#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>

#include "core/engine/roster.h"

namespace berth::core {

// For its life, a gang that has an outline and no seated pod has stand-ins in place of its members, so that whatever
// places pods or makes room for them works on it unchanged. Stand-ins that are then among the gang's held units stay
// until the hold is dropped. It must not begin or end during a trial.
class Rehearsal {
 public:
  Rehearsal(Roster& roster, Entrant& gang);
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;
  ~Rehearsal();

 private:
  void SwapCast();

  Roster& roster_;
  Entrant& gang_;
  // Of the pods that are not on stage.
  std::set<Pod*, PodsByName> members_;
  std::map<Batch::Key, Batch> waiting_;
  size_t blocked_ = 0;
  std::optional<Refusal> obstacle_;
};

}  // namespace berth::core
