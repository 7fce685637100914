#pragma once

#include <cstdint>

namespace berth::core {

// Where a gang stands. Lifecycle::Advance alone changes it.
enum class Phase : uint8_t {
  // Something keeps it from its turn: its queue, its PodGroup, or too few pods that can start.
  kBlocked,
  // It is in the scheduling queue with too few pods, which are made once it is admitted.
  kAwaitingAdmission,
  // It may have its pods made. Resources may be held for them.
  kAdmitted,
  // Its pods are in the scheduling queue: those of its minimum, or elastic ones.
  kQueued,
  // Its pods have nodes, and wait there for others to stop.
  kNominated,
  // None of its pods waits that could start.
  kRunning,
  kFinished,
  // It has no pod and no object left.
  kGone,
};

constexpr bool IsQueued(Phase phase) { return phase == Phase::kAwaitingAdmission || phase == Phase::kQueued; }

}  // namespace berth::core
