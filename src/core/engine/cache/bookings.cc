#include "core/engine/cache/bookings.h"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <set>
#include <tuple>
#include <utility>

#include "core/engine/cache/cache.h"
#include "core/engine/gang/earliest.h"

namespace berth::core {
namespace {

constexpr Duration kLeastWarning = std::chrono::minutes(10);

// Maintenance does not mind other maintenance.
bool Overlap(const Bookings::Booking& a, const Bookings::Booking& b) {
  return a.object.start < b.object.end && b.object.start < a.object.end && !(a.maintenance() && b.maintenance());
}

api::Condition ConditionOf(std::string type, bool holds, std::string reason, std::string message = {}) {
  return {.type = std::move(type),
          .status = holds ? "True" : "False",
          .reason = std::move(reason),
          .message = std::move(message)};
}

}  // namespace

bool Bookings::Booking::IsFor(const Queue& queue) const {
  for (const Queue* each = &queue; each != nullptr; each = each->parent) {
    if (std::ranges::count(object.queues, each->name) > 0) return true;
  }
  return false;
}

std::string Bookings::Booking::Describe() const {
  return fmt::format("{} by Reservation \"{}\" from {} to {}", maintenance() ? "booked for maintenance" : "booked",
                     object.meta.name, FormatTime(object.start), FormatTime(object.end));
}

void Bookings::Put(api::Reservation object) {
  const auto [entry, added] = bookings_.try_emplace(object.meta.name);
  Booking& booking = entry->second;
  const auto spec = [](const api::Reservation& each) {
    return std::tie(each.meta.uid, each.node_selector, each.start, each.end, each.nodes, each.queues);
  };
  if (added || booking.object.meta.uid != object.meta.uid) booking.status.nodes = object.status.nodes;
  if (added || spec(booking.object) != spec(object)) {
    ledger_.Unsettle();
  }
  booking.object = std::move(object);
  booking.unreported = true;
}

void Bookings::Erase(std::string_view name) {
  if (bookings_.erase(std::string(name)) > 0) ledger_.Unsettle();
}

void Bookings::Tick() {
  next_due_.reset();
  const Duration warning = std::max(kLeastWarning, policy_.max_reclaim_delay.value_or(Duration()));
  for (auto& [name, booking] : bookings_) {
    const Instant start = booking.object.start;
    const std::array begins = {start - std::max(policy_.drain_ahead, warning), start - warning, start,
                               booking.object.end};
    const auto* next = std::ranges::upper_bound(begins, cache_.now());
    const auto stage = static_cast<Stage>(next - begins.begin());
    if (std::exchange(booking.stage, stage) != stage) ledger_.Unsettle();
    if (next != begins.end()) next_due_ = Earliest(next_due_, *next);
  }
}

// Those before it in the order have their nodes already.
void Bookings::Assign(Booking& booking, const std::vector<Booking*>& in_order) {
  const auto own = std::ranges::find(in_order, &booking);
  const std::set<std::string> had(booking.status.nodes.begin(), booking.status.nodes.end());
  std::set<std::string_view> others_had;
  for (auto later = std::next(own); later != in_order.end(); ++later) {
    if (Overlap(booking, **later)) others_had.insert((*later)->status.nodes.begin(), (*later)->status.nodes.end());
  }
  std::vector<const Node*> nodes;
  std::set<std::string_view> rivals;
  size_t selected = 0;
  for (const Node* node : ledger_.nodes()) {
    if (!node->in_pool || !api::Matches(booking.object.node_selector, node->object->meta.labels)) continue;
    ++selected;
    const auto rival = std::find_if(in_order.begin(), own, [&](const Booking* other) {
      return other->nodes.Test(node->rank) && Overlap(booking, *other);
    });
    if (rival != own) {
      rivals.insert((*rival)->object.meta.name);
    } else if (booking.maintenance() || !booking.object.nodes || (node->open && !node->degraded)) {
      nodes.push_back(node);
    }
  }
  const size_t wanted = booking.object.nodes ? static_cast<size_t>(*booking.object.nodes) : selected;
  std::ranges::stable_sort(nodes, {}, [&](const Node* node) {
    return std::tuple(!had.contains(node->name()), others_had.contains(node->name()), node->avoided,
                      node->accelerated_pods);
  });
  nodes.resize(std::min(nodes.size(), wanted));
  std::ranges::sort(nodes, {}, &Node::rank);

  api::ReservationStatus status{.phase = booking.stage == Stage::kActive ? "Active" : "Pending"};
  for (const Node* node : nodes) {
    booking.nodes.Set(node->rank);
    status.nodes.push_back(node->name());
  }
  const bool whole = nodes.size() == wanted && wanted > 0;
  const bool conflict = !whole && !rivals.empty();
  std::string shortfall = fmt::format("it has {} of its {} nodes; ", nodes.size(), wanted);
  shortfall += conflict ? fmt::format("others are booked at the same time by {}", fmt::join(rivals, ", "))
                        : "spec.nodeSelector matches no more that are healthy";
  if (selected == 0) shortfall = "spec.nodeSelector matches no node";
  status.conditions = {whole ? ConditionOf("Ready", true, "NodesBooked")
                             : ConditionOf("Ready", false, conflict ? "Conflict" : "TooFewNodes", shortfall),
                       conflict ? ConditionOf("Conflict", true, "NodesBookedByOthers", shortfall)
                                : ConditionOf("Conflict", false, "NoOverlap")};
  if (std::exchange(booking.status, status) != status) booking.unreported = true;
}

void Bookings::AssignNodes() {
  combined_.clear();
  std::vector<Booking*> in_order;
  for (auto& [name, booking] : bookings_) {
    booking.nodes.Clear();
    if (booking.stage != Stage::kEnded) {
      in_order.push_back(&booking);
    } else if (booking.status.phase != "Ended") {
      booking.status = {.phase = "Ended", .nodes = booking.status.nodes};
      booking.unreported = true;
    }
  }
  // Nodes that are down for maintenance are of no use to a team, whoever asked first.
  std::ranges::stable_sort(
      in_order, {}, [](const Booking* each) { return std::pair(!each->maintenance(), each->object.meta.created); });
  for (Booking* booking : in_order) Assign(*booking, in_order);
}

bool Bookings::AnyFrom(Stage stage) const {
  return std::ranges::any_of(
      bookings_, [&](const auto& entry) { return entry.second.stage >= stage && entry.second.stage != Stage::kEnded; });
}

Bookings::Use Bookings::UseOf(const Booking& booking, const Queue& queue, std::optional<Duration> limit,
                              const std::function<bool()>& borrows) const {
  if (booking.stage == Stage::kEnded) return Use::kFree;
  if (booking.IsFor(queue)) return booking.stage == Stage::kActive ? Use::kFirst : Use::kFree;
  if (booking.stage == Stage::kActive) return Use::kClosed;
  const Duration left = booking.object.start - cache_.now();
  if (limit) return *limit <= left ? Use::kFree : Use::kClosed;
  return left > policy_.drain_ahead || borrows() ? Use::kLast : Use::kClosed;
}

BookedNodes Bookings::Combine(const std::vector<Use>& uses) const {
  BookedNodes booked{.until = Instant::max(), .serial = ledger_.NextSerial()};
  std::vector<Use> by_rank(ledger_.nodes().size());
  auto use = uses.begin();
  for (const auto& [name, booking] : bookings_) {
    const Bitset& nodes = booking.nodes;
    for (size_t rank = nodes.Next(0); rank != Bitset::kEnd; rank = nodes.Next(rank + 1)) {
      by_rank[rank] = std::max(by_rank[rank], *use);
    }
    if (*use++ != Use::kClosed || nodes.Next(0) == Bitset::kEnd) continue;
    booked.cause = booked.cause.empty() ? booking.Describe() : "booked by Reservations";
    booked.until = std::min(booked.until, booking.object.end);
  }
  const std::array sets = {&booked.unbooked, &booked.first, &booked.last, &booked.closed};
  for (size_t rank = 0; rank < by_rank.size(); ++rank) sets.at(std::to_underlying(by_rank[rank]))->Set(rank);
  return booked;
}

const BookedNodes* Bookings::For(const Queue& queue, std::optional<Duration> limit,
                                 const std::function<bool()>& borrows) {
  std::vector<Use> uses;
  uses.reserve(bookings_.size());
  for (const auto& [name, booking] : bookings_) uses.push_back(UseOf(booking, queue, limit, borrows));
  if (std::ranges::count(uses, Use::kFree) == std::ssize(uses)) return nullptr;
  if (const BookedNodes* known = Find(combined_, uses)) return known;
  return &combined_.emplace(uses, Combine(uses)).first->second;
}

std::vector<ReservationReport> Bookings::TakeReports() {
  std::vector<ReservationReport> reports;
  for (auto& [name, booking] : bookings_) {
    if (std::exchange(booking.unreported, false)) reports.push_back({booking.object.meta.ref(), booking.status});
  }
  return reports;
}

}  // namespace berth::core
