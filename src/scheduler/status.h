#pragma once

#include <optional>
#include <string_view>

#include "k8s/api/pod.h"
#include "k8s/api/reservation.h"
#include "k8s/api/scheduling.h"
#include "k8s/api/topology.h"
#include "scheduler/live_names.h"

// The write that makes an object say what the engine reports, or nothing if it already does. A write of status fails
// unless the object is still as it was seen.
namespace berth::scheduler {

inline constexpr std::string_view kProblemAnnotation = "berth.dev/problem";
inline constexpr std::string_view kWarningAnnotation = "berth.dev/warning";

struct StatusChange {
  Write write;
  // Nothing but the wording of a message differs.
  bool message_only = false;
  // Another write is to follow.
  bool preliminary = false;
  // To be sent once the write is made.
  std::optional<Event> event;
};

// Reads the reason and the message of `wait`.
std::optional<StatusChange> ChangeOf(const api::Pod& pod, const api::Condition& wait, Instant now);
std::optional<StatusChange> ChangeOf(const api::PodGroup& group, const api::PodGroupStatus& reported, Instant now);

std::optional<StatusChange> ChangeOf(const api::Queue& queue, const api::QueueStatus& status);
std::optional<StatusChange> ChangeOf(const api::HyperNode& hypernode, const api::HyperNodeStatus& status, Instant now);
std::optional<StatusChange> ChangeOf(const api::Reservation& reservation, const api::ReservationStatus& status,
                                     Instant now);
std::optional<StatusChange> ProblemChangeOf(const api::Queue& queue, std::string_view problem);
std::optional<StatusChange> WarningChangeOf(const api::Queue& queue, std::string_view warning);

}  // namespace berth::scheduler
