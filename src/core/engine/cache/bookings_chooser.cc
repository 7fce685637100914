#include "core/engine/cache/bookings_chooser.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <tuple>

namespace berth::core {
namespace {

using Choice = NodeChooser::Choice;

// Maintenance does not mind other maintenance.
bool Overlap(const Bookings::Booking& a, const Bookings::Booking& b) {
  return a.object.start < b.object.end && b.object.start < a.object.end && !(a.maintenance() && b.maintenance());
}

bool HasNode(const Choice& choice, const Node& node) { return choice.booking->nodes.Test(node.rank); }

bool IsUnbooked(const Choice& choice, const Node& node) {
  return !HasNode(choice, node) &&
         std::ranges::none_of(choice.rivals, [&](const Choice* rival) { return HasNode(*rival, node); });
}

bool IsTiedTo(const Choice& choice, const Node& node) {
  const Bookings::Booking& booking = *choice.booking;
  if (!booking.object.nodes) return true;
  if (!choice.had.Test(node.rank) || booking.stage < Bookings::Stage::kWarning) return false;
  return booking.stage == Bookings::Stage::kActive ||
         std::ranges::any_of(node.pods, [&](const Pod* pod) { return pod->warning && booking.Displaces(*pod); });
}

auto CostOfBooking(const Choice& choice, const Node& node) {
  int taken_from = 0;
  for (const Choice* rival : choice.rivals) {
    // Those that have had their turn have what they need.
    if (rival < &choice || !rival->had.Test(node.rank)) continue;
    taken_from = std::max(taken_from, IsTiedTo(*rival, node) ? 2 : 1);
  }
  int accelerated_victims = 0;
  int victims = 0;
  for (const Pod* pod : node.pods) {
    if (!choice.booking->Displaces(*pod)) continue;
    ++victims;
    if (pod->shape->key.accelerators > 0) ++accelerated_victims;
  }
  return std::tuple(!choice.had.Test(node.rank), taken_from, node.avoided, accelerated_victims, victims,
                    node.accelerated_pods, node.rank);
}

// This looks at every pod, so it waits until there is something to choose.
const std::vector<const Node*>& CheapestFirst(Choice& choice) {
  if (std::exchange(choice.ranked, true) || !choice.booking->object.nodes) return choice.usable;
  std::vector<std::pair<decltype(CostOfBooking(choice, *choice.usable.front())), const Node*>> costs;
  costs.reserve(choice.usable.size());
  for (const Node* node : choice.usable) costs.emplace_back(CostOfBooking(choice, *node), node);
  std::ranges::sort(costs);
  for (size_t i = 0; i < costs.size(); ++i) choice.usable[i] = costs[i].second;
  return choice.usable;
}

Choice ChoiceFor(const Ledger& ledger, Bookings::Booking& booking) {
  Choice choice{.booking = &booking};
  const std::set<std::string_view> had(booking.status.nodes.begin(), booking.status.nodes.end());
  for (const Node* node : ledger.nodes()) {
    if (!node->in_pool || !api::Matches(booking.object.node_selector, node->object->meta.labels)) continue;
    ++choice.selected;
    if (booking.maintenance() || !booking.object.nodes || (node->open && !node->degraded)) {
      choice.usable.push_back(node);
      if (had.contains(node->name())) choice.had.Set(node->rank);
    }
  }
  choice.wanted = booking.object.nodes ? static_cast<size_t>(*booking.object.nodes) : choice.selected;
  return choice;
}

void FlipNode(Choice& choice, size_t rank) {
  Bitset& nodes = choice.booking->nodes;
  if (nodes.Test(rank)) {
    nodes.Reset(rank);
    --choice.held;
  } else {
    nodes.Set(rank);
    ++choice.held;
  }
}

}  // namespace

NodeChooser::NodeChooser(const Ledger& ledger, const std::vector<Bookings::Booking*>& in_order) {
  choices_.reserve(in_order.size());
  for (Bookings::Booking* booking : in_order) choices_.push_back(ChoiceFor(ledger, *booking));
  for (Choice& choice : choices_) {
    for (Choice& other : choices_) {
      if (&other != &choice && Overlap(*choice.booking, *other.booking)) choice.rivals.push_back(&other);
    }
  }
  for (Choice& choice : choices_) Fill(choice);
}

void NodeChooser::Fill(Choice& choice) {
  if (choice.booking->status.nodes.size() <= choice.wanted) {
    for (const Node* node : choice.usable) {
      if (choice.had.Test(node->rank) && IsUnbooked(choice, *node)) FlipNode(choice, node->rank);
    }
  }
  if (choice.held == choice.wanted) return;
  for (const Node* node : CheapestFirst(choice)) {
    if (choice.held < choice.wanted && IsUnbooked(choice, *node)) FlipNode(choice, node->rank);
  }
  while (choice.held < choice.wanted) {
    undo_log_.clear();
    for (Choice& each : choices_) each.tried = false;
    if (!Gain(choice)) return;
  }
}

// Gives it one more node, or changes nothing.
bool NodeChooser::Gain(Choice& choice) {
  if (std::exchange(choice.tried, true)) return false;
  const std::vector<const Node*>& nodes = CheapestFirst(choice);
  const auto free = std::ranges::find_if(nodes, [&](const Node* node) { return IsUnbooked(choice, *node); });
  if (free != nodes.end()) {
    Toggle(choice, (*free)->rank);
  } else if (std::ranges::none_of(nodes, [&](const Node* node) { return Displace(choice, *node); })) {
    return false;
  }
  choice.tried = false;
  return true;
}

bool NodeChooser::Displace(Choice& choice, const Node& node) {
  if (HasNode(choice, node)) return false;
  std::vector<Choice*> holders;
  for (Choice* rival : choice.rivals) {
    if (!HasNode(*rival, node)) continue;
    if (rival->tried || IsTiedTo(*rival, node)) return false;
    holders.push_back(rival);
  }
  const size_t mark = undo_log_.size();
  for (Choice* holder : holders) Toggle(*holder, node.rank);
  Toggle(choice, node.rank);
  if (std::ranges::all_of(holders, [&](Choice* holder) { return Gain(*holder); })) return true;
  for (; undo_log_.size() > mark; undo_log_.pop_back()) FlipNode(*undo_log_.back().first, undo_log_.back().second);
  return false;
}

void NodeChooser::Toggle(Choice& choice, size_t rank) {
  FlipNode(choice, rank);
  undo_log_.emplace_back(&choice, rank);
}

}  // namespace berth::core
