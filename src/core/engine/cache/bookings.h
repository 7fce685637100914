#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/engine/cache/part.h"
#include "core/placement/terms.h"
#include "k8s/api/reservation.h"

namespace berth::core {

// Owns the Reservation objects: gives each its nodes, and says which of those a gang may use.
class Bookings : CachePart {
 public:
  enum class Stage : uint8_t { kFar, kDraining, kWarning, kActive, kEnded };

  struct Booking {
    api::Reservation object;
    Stage stage = Stage::kFar;
    // By rank, in this epoch.
    Bitset nodes;
    api::ReservationStatus status;
    bool unreported = true;
    // Why the selector is invalid, if it is.
    std::string selector_fault;
    std::vector<std::string> missing_queues;

    [[nodiscard]] bool maintenance() const { return object.queues.empty(); }
    [[nodiscard]] bool IsFor(const Queue& queue) const;
    // Whether the pod may not stay on its nodes.
    [[nodiscard]] bool Displaces(const Pod& pod) const;
    // Reads on from "the node is".
    [[nodiscard]] std::string Describe() const;
  };

  explicit Bookings(Cache& cache) : CachePart(cache) {}

  void Put(api::Reservation object);
  void Erase(std::string_view name);
  // Moves each to its stage. Call it before the ledger is settled.
  void Tick();
  // Call it when an epoch has begun, once the pods are counted.
  void AssignNodes();
  [[nodiscard]] std::optional<Instant> next_due() const { return next_due_; }

  // For a gang of the queue that starts now and runs for at most `limit`. Null if no booking bears on it.
  const BookedNodes* For(const Queue& queue, std::optional<Duration> limit, const std::function<bool()>& borrows);
  [[nodiscard]] const StringMap<Booking>& all() const { return bookings_; }
  // Whether any has reached that stage, and not ended.
  [[nodiscard]] bool AnyFrom(Stage stage) const;
  std::vector<ReservationReport> TakeReports();

 private:
  enum class Use : uint8_t { kFree, kFirst, kLast, kClosed };

  [[nodiscard]] Use UseOf(const Booking& booking, const Queue& queue, std::optional<Duration> limit,
                          const std::function<bool()>& borrows) const;
  [[nodiscard]] BookedNodes Combine(const std::vector<Use>& uses) const;

  StringMap<Booking> bookings_;
  // For one epoch, by the use of each booking.
  std::map<std::vector<Use>, BookedNodes> combined_;
  std::optional<Instant> next_due_;
};

}  // namespace berth::core
