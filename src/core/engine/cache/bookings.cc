#include "core/engine/cache/bookings.h"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <set>
#include <tuple>
#include <utility>

#include "core/engine/cache/bookings_chooser.h"
#include "core/engine/cache/cache.h"
#include "core/engine/gang/earliest.h"
#include "k8s/api/selector_faults.h"

namespace berth::core {
namespace {

constexpr Duration kLeastWarning = std::chrono::minutes(10);

api::Condition ConditionOf(std::string type, bool holds, std::string reason, std::string message = {}) {
  return {.type = std::move(type),
          .status = holds ? "True" : "False",
          .reason = std::move(reason),
          .message = std::move(message)};
}

std::string FaultOfSelector(const api::LabelSelector& selector) {
  for (const api::Requirement& each : selector.requirements) {
    if (const std::optional<api::SelectorFault> fault = api::FaultOf(each))
      return fmt::format("spec.nodeSelector: label \"{}\": {} {}", each.key, fault->field, fault->cause);
  }
  return {};
}

std::string DescribeMissingQueues(const Bookings::Booking& booking) {
  return fmt::format("spec.queues: there is no queue \"{}\"", fmt::join(booking.missing_queues, "\" or \""));
}

// The condition Ready of one that is to have no nodes.
std::optional<api::Condition> WhyVoid(const Bookings::Booking& booking) {
  const auto because = [](std::string reason, const std::string& cause) {
    return ConditionOf("Ready", false, std::move(reason), cause + ", so nothing is booked");
  };
  if (!booking.selector_fault.empty()) return because("InvalidSelector", booking.selector_fault);
  if (booking.maintenance() || booking.missing_queues.size() < booking.object.queues.size()) return std::nullopt;
  return because("UnknownQueue", DescribeMissingQueues(booking));
}

api::Condition NoConflict() { return ConditionOf("Conflict", false, "NoOverlap"); }

std::vector<api::Condition> ConditionsOf(const NodeChooser::Choice& choice) {
  const Bookings::Booking& booking = *choice.booking;
  std::vector conditions = {ConditionOf("Ready", true, "NodesBooked"), NoConflict()};
  api::Condition& ready = conditions.front();
  if (choice.selected == 0) {
    ready = ConditionOf("Ready", false, "TooFewNodes", "spec.nodeSelector matches no node");
  } else if (choice.held < choice.wanted) {
    std::set<std::string_view> rivals;
    for (const NodeChooser::Choice* rival : choice.rivals) {
      if (std::ranges::any_of(choice.usable, [&](const Node* node) { return rival->booking->nodes.Test(node->rank); }))
        rivals.insert(rival->booking->object.meta.name);
    }
    const std::string shortfall =
        fmt::format("it has {} of its {} nodes; {}", choice.held, choice.wanted,
                    rivals.empty() ? "spec.nodeSelector matches no more that are healthy"
                                   : fmt::format("others are booked at the same time by {}", fmt::join(rivals, ", ")));
    ready = ConditionOf("Ready", false, rivals.empty() ? "TooFewNodes" : "Conflict", shortfall);
    if (!rivals.empty()) conditions.back() = ConditionOf("Conflict", true, "NodesBookedByOthers", shortfall);
  }
  if (!booking.missing_queues.empty()) {
    ready = ConditionOf("Ready", false, "UnknownQueue",
                        DescribeMissingQueues(booking) + (ready.message.empty() ? "" : "; ") + ready.message);
  }
  return conditions;
}

void SetStatus(const Ledger& ledger, Bookings::Booking& booking, std::vector<api::Condition> conditions) {
  api::ReservationStatus status{.phase = booking.stage == Bookings::Stage::kActive ? "Active" : "Pending",
                                .conditions = std::move(conditions)};
  for (size_t rank = booking.nodes.Next(0); rank != Bitset::kEnd; rank = booking.nodes.Next(rank + 1)) {
    status.nodes.push_back(ledger.nodes()[rank]->name());
  }
  if (std::exchange(booking.status, status) != status) booking.unreported = true;
}

}  // namespace

bool Bookings::Booking::IsFor(const Queue& queue) const {
  for (const Queue* each = &queue; each != nullptr; each = each->parent) {
    if (std::ranges::count(object.queues, each->name) > 0) return true;
  }
  return false;
}

bool Bookings::Booking::Displaces(const Pod& pod) const {
  return pod.gang != nullptr && (pod.Has(State::kBound) || pod.Has(State::kAssumed)) && !pod.traits.essential &&
         !pod.traits.daemon && !IsFor(*pod.gang->queue);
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
  booking.selector_fault = FaultOfSelector(object.node_selector);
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
    std::vector<std::string> missing;
    for (const std::string& queue : booking.object.queues) {
      if (stage != Stage::kEnded && !ledger_.queues().Exists(queue)) missing.push_back(queue);
    }
    if (missing != booking.missing_queues) ledger_.Unsettle();
    booking.missing_queues = std::move(missing);
  }
}

void Bookings::AssignNodes() {
  combined_.clear();
  std::vector<Booking*> in_order;
  for (auto& [name, booking] : bookings_) {
    booking.nodes.Clear();
    if (booking.stage != Stage::kEnded) {
      const std::optional<api::Condition> unready = WhyVoid(booking);
      unready ? SetStatus(ledger_, booking, {*unready, NoConflict()}) : in_order.push_back(&booking);
    } else if (booking.status.phase != "Ended") {
      booking.status = {.phase = "Ended", .nodes = booking.status.nodes};
      booking.unreported = true;
    }
  }
  // Nodes that are down for maintenance are of no use to a team, whoever asked first.
  std::ranges::stable_sort(
      in_order, {}, [](const Booking* each) { return std::pair(!each->maintenance(), each->object.meta.created); });
  const NodeChooser chooser(ledger_, in_order);
  for (const NodeChooser::Choice& choice : chooser.choices()) SetStatus(ledger_, *choice.booking, ConditionsOf(choice));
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
