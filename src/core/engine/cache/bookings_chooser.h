#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "core/engine/cache/bookings.h"

namespace berth::core {

// Gives bookings their nodes, one booking after another. Each keeps the nodes of its status, and then takes the free
// ones that cost least. If it is still short, earlier ones move to other nodes, unless they have begun or warned
// someone there. None loses a node by that. The search is for augmenting paths, so it finds a way whenever there is
// one for bookings that all overlap, and may miss one otherwise.
class NodeChooser {
 public:
  struct Choice {
    // Its `nodes` hold the result.
    Bookings::Booking* booking = nullptr;
    size_t selected = 0;
    size_t wanted = 0;
    size_t held = 0;
    std::vector<const Node*> usable;
    Bitset had;
    // Those that cannot share a node with it.
    std::vector<Choice*> rivals;
    bool ranked = false;
    // It is looking for a node, or has found none since the last one was gained.
    bool tried = false;
  };

  // The bookings have no nodes yet.
  NodeChooser(const Ledger& ledger, const std::vector<Bookings::Booking*>& in_order);
  NodeChooser(const NodeChooser&) = delete;
  NodeChooser& operator=(const NodeChooser&) = delete;

  [[nodiscard]] const std::vector<Choice>& choices() const { return choices_; }

 private:
  void Fill(Choice& choice);
  bool Gain(Choice& choice);
  bool Displace(Choice& choice, const Node& node);
  // Takes the node, or gives it up, in a way that can be undone.
  void Toggle(Choice& choice, size_t rank);

  std::vector<Choice> choices_;
  std::vector<std::pair<Choice*, size_t>> undo_log_;
};

}  // namespace berth::core
