#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/usage/record.h"

namespace berth::usage {

// One pod's time with its own GPUs, or with those of a claim that other pods may share.
struct Stay {
  std::string job_id;
  // These four are bounded.
  std::string job_name;
  std::string group;
  std::string queue;
  std::string user;
  Instant submitted;
  // Empty if the pod had ended, and its claim been released, when it was first seen.
  Gpus gpus;
  Instant start;
  std::optional<Instant> end;
  Outcome outcome = Outcome::kCompleted;
  // It had ended when it was first seen, so an earlier scheduler may have counted it.
  bool found_ended = false;
};

// Those of one namespace, by StayId.
using Stays = StringMap<Stay>;

// The stays on one claim sort together. `claim` is empty for the pod's own GPUs.
inline std::string StayId(std::string_view pod_uid, std::string_view claim) {
  return claim.empty() ? IdOf(pod_uid) : IdOf(claim) + "/" + IdOf(pod_uid);
}

// Equal for the stays that hold the same GPUs.
inline std::string_view HeldIn(std::string_view stay_id) { return stay_id.substr(0, stay_id.find('/')); }

}  // namespace berth::usage
