#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "k8s/api/meta.h"
#include "k8s/api/selectors.h"

namespace berth::api {

inline constexpr Type kReservationType{.api_version = "berth.dev/v1alpha1", .kind = "Reservation"};

struct ReservationStatus {
  // "Pending", "Active" or "Ended". Empty until berth has written it.
  std::string phase;
  // The names of the nodes that are set aside.
  std::vector<std::string> nodes;
  std::vector<Condition> conditions;

  auto operator<=>(const ReservationStatus&) const = default;
};

// Nodes that are booked for a span of time.
struct Reservation {
  Meta meta;
  LabelSelector node_selector;
  // The end is after the start.
  Instant start;
  Instant end;
  // How many of the selected nodes, at least 1. Absent means all.
  std::optional<int32_t> nodes;
  // Whose work may run there meanwhile. With none, it is maintenance.
  std::vector<std::string> queues;
  ReservationStatus status;
};

}  // namespace berth::api
