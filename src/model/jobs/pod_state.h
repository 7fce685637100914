#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/string_map.h"
#include "base/time.h"
#include "k8s/api/json.h"
#include "k8s/api/pod.h"
#include "model/jobs/interruption.h"

namespace berth::jobs {

enum class PodPhase : uint8_t { kPending, kRunning, kSucceeded, kFailed, kUnknown };
enum class Presence : uint8_t { kPresent, kTerminating, kGone };
// A node that is down is not ready, or no longer exists.
enum class NodeHealth : uint8_t { kReady, kDown, kUnreachable };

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
  // It counts as leaving, but goes only if it is deleted. Either it has failed in place, or it was first seen with
  // nothing left to wait for: the API server stops there if whoever deletes a pod is killed.
  bool needs_deleting = false;
  // An interruption failed it, and nobody had deleted it.
  bool failed_in_place = false;
  bool ready = false;
  Interruption interruption = Interruption::kNone;
  int32_t exit_code = 0;
  int32_t restarts = 0;
  // Empty until it is bound.
  std::string node;
  // Not the pod's to say, so ReadPodState does not set it.
  NodeHealth node_health = NodeHealth::kReady;
  // While its kubelet is to confirm its deletion: by when, and what it may be writing to until then.
  std::optional<Instant> grace_end;
  std::vector<api::PodVolume> volumes;
  // Of a deleted pod: a finalizer that it has, and from when that is taken to keep it from being replaced.
  std::string finalizer;
  std::optional<Instant> stuck_from;
  // When the scheduler has said that it will evict it, and whether the pod itself has asked to be told.
  std::optional<Instant> evict_at;
  bool asks_for_notice = false;

  [[nodiscard]] bool present() const { return presence == Presence::kPresent; }
  [[nodiscard]] bool finished() const { return phase == PodPhase::kSucceeded || phase == PodPhase::kFailed; }
  // If it is leaving, that is no fault of its own.
  [[nodiscard]] bool interrupted() const {
    return interruption != Interruption::kNone || node_health != NodeHealth::kReady;
  }
  // When to stop waiting for a kubelet that cannot answer. A deletion time is rounded down to the second.
  [[nodiscard]] std::optional<Instant> given_up_at() const {
    if (presence != Presence::kTerminating || node_health != NodeHealth::kUnreachable || !grace_end)
      return std::nullopt;
    return *grace_end + std::chrono::seconds(1);
  }
  [[nodiscard]] bool stuck(Instant now) const {
    return presence == Presence::kTerminating && stuck_from && *stuck_from <= now;
  }
  bool operator==(const PodState&) const = default;
};

// By name.
using PodStates = StringMap<PodState>;

// `before` is what was known under the pod's name, or null. Throws FieldError.
PodState ReadPodState(api::Json pod, const PodState* before);

// Says what keeps a pod that is stuck, and what to do about it.
std::string DescribeStuckPod(std::string_view name, const PodState& pod);

// Notes that the pods which were leaving in `seen` have been dealt with, and forgets those that are gone.
void Settle(const PodStates& seen, PodStates& pods);

}  // namespace berth::jobs
