#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/string_map.h"
#include "base/time.h"
#include "k8s/api/json.h"

namespace berth::jobs {

enum class PodPhase : uint8_t { kPending, kRunning, kSucceeded, kFailed, kUnknown };
enum class Presence : uint8_t { kPresent, kTerminating, kGone };

std::string_view NameOf(PodPhase phase);

// What a Job's life depends on, of one of its pods.
struct PodState {
  std::string uid;
  int32_t version = 0;
  Instant created;
  // Of a pod that is leaving: as it was when asked to, whatever its containers made of that.
  PodPhase phase = PodPhase::kPending;
  Presence presence = Presence::kPresent;
  // It was seen present, and its leaving has not been dealt with. This stands in for a record that is not yet written.
  bool unsettled = false;
  // It was first seen with nothing left to wait for. The API server stops there if whoever deletes a pod is killed.
  bool half_deleted = false;
  bool ready = false;
  // The cluster is taking it away, as from a node that is lost.
  bool disrupted = false;
  int32_t exit_code = 0;
  int32_t restarts = 0;

  [[nodiscard]] bool present() const { return presence == Presence::kPresent; }
  [[nodiscard]] bool finished() const { return phase == PodPhase::kSucceeded || phase == PodPhase::kFailed; }
  bool operator==(const PodState&) const = default;
};

// By name.
using PodStates = StringMap<PodState>;

// `before` is what was known under the pod's name, or null. Throws FieldError.
PodState ReadPodState(api::Json pod, const PodState* before);

// Notes that the pods which were leaving in `seen` have been dealt with, and forgets those that are gone.
void Settle(const PodStates& seen, PodStates& pods);

}  // namespace berth::jobs
