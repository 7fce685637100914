#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/string_map.h"

namespace berth::live {

// Slots beyond a FairQueue's limit, for flows that hold none.
inline constexpr size_t kSpareSlots = 8;

// What precedes the slash of a key such as "namespace/name", or nothing.
inline std::string_view NamespaceInKey(std::string_view key) {
  const size_t slash = key.find('/');
  return key.substr(0, slash == std::string_view::npos ? 0 : slash);
}

// Work that waits for a slot, in flows such as namespaces. The next slot goes to the flow that holds the fewest, and
// equals take turns. Neither the length of one flow nor the slowness of its work therefore holds up another.
template <typename Item>
class FairQueue {
 public:
  struct Turn {
    std::string flow;
    Item item;
  };

  // An item with `last` waits for all the others of its flow, even for those that come later.
  void Push(std::string_view flow, Item item, bool last = false) {
    const auto entry = flows_.try_emplace(std::string(flow)).first;
    const bool listed = entry->second.waiting() > 0;
    (last ? entry->second.last : entry->second.first).push_back(std::move(item));
    ++size_;
    if (!listed) List(entry);
  }

  // Gives the next item a slot, if fewer than `limit` are held. Otherwise a spare one goes to a flow that holds none
  // and that `may_spare` accepts.
  template <typename MaySpare>
  std::optional<Turn> Pop(size_t limit, const MaySpare& may_spare) {
    auto next = order_.begin();
    if (held_ >= limit) {
      if (held_ >= limit + kSpareSlots) return std::nullopt;
      while (next != order_.end() && next->first.first == 0 && !may_spare(next->second->first)) ++next;
      if (next != order_.end() && next->first.first > 0) return std::nullopt;
    }
    if (next == order_.end()) return std::nullopt;
    const auto entry = next->second;
    order_.erase(next);
    Flow& flow = entry->second;
    std::deque<Item>& items = flow.first.empty() ? flow.last : flow.first;
    Turn turn{.flow = entry->first, .item = std::move(items.front())};
    items.pop_front();
    --size_;
    ++flow.held;
    ++held_;
    if (flow.waiting() > 0) List(entry);
    return turn;
  }
  std::optional<Turn> Pop(size_t limit) {
    return Pop(limit, [](const std::string& /*flow*/) { return true; });
  }

  // Gives back a slot that Pop gave.
  void Done(std::string_view name) {
    const auto entry = flows_.find(name);
    Flow& flow = entry->second;
    const bool listed = order_.erase({flow.held, flow.turn}) > 0;
    --flow.held;
    --held_;
    if (listed) {
      order_.emplace(std::pair(flow.held, flow.turn), entry);
    } else if (flow.held == 0) {
      flows_.erase(entry);
    }
  }

  [[nodiscard]] size_t held() const { return held_; }
  // These count the items that wait.
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] size_t SizeOf(std::string_view flow) const {
    const Flow* found = Find(flows_, flow);
    return found == nullptr ? 0 : found->waiting();
  }
  // Whether a flow whose name starts so has an item or a slot.
  [[nodiscard]] bool HasFlowUnder(std::string_view prefix) const {
    const auto entry = flows_.lower_bound(prefix);
    return entry != flows_.end() && entry->first.starts_with(prefix);
  }

 private:
  struct Flow {
    std::deque<Item> first;
    std::deque<Item> last;
    size_t held = 0;
    uint64_t turn = 0;

    [[nodiscard]] size_t waiting() const { return first.size() + last.size(); }
  };
  using Entry = typename StringMap<Flow>::iterator;

  void List(Entry entry) {
    entry->second.turn = ++turns_;
    order_.emplace(std::pair(entry->second.held, turns_), entry);
  }

  StringMap<Flow> flows_;
  // The flows with items, by their slots and then their turn.
  std::map<std::pair<size_t, uint64_t>, Entry> order_;
  uint64_t turns_ = 0;
  size_t held_ = 0;
  size_t size_ = 0;
};

}  // namespace berth::live
