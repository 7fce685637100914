#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/string_map.h"
#include "k8s/api/meta.h"
#include "k8s/api/selectors.h"

namespace berth::core {

// Stands for an object's namespace where a label's key is expected. No real label has this key.
inline constexpr std::string_view kNamespaceKey;

// The object's label with that key, or its namespace for kNamespaceKey. Null if it has no such label.
inline const std::string* ValueOf(const api::Meta& object, std::string_view key) {
  return key == kNamespaceKey ? &object.ns : Find(object.labels, key);
}

// Finds the few of many selectors that could match a set of labels. Each item is filed under one In or Exists
// requirement of its selector, the one that the fewest other items share. An item with none is always a candidate.
template <typename Item>
class LabelIndex {
 public:
  // Every match of `item` meets all of `requirements`, of which the later win ties. Returns the one that it is filed
  // under, valid until it is erased, or null.
  const api::Requirement* Insert(Item* item, std::span<const api::Requirement> requirements) {
    const api::Requirement* best = nullptr;
    for (const api::Requirement& requirement : requirements) {
      if (requirement.op != Operator::kIn && requirement.op != Operator::kExists) continue;
      if (best == nullptr || Crowding(requirement) <= Crowding(*best)) best = &requirement;
    }
    if (best == nullptr) {
      unfiled_.push_back(item);
      return nullptr;
    }
    api::Requirement& anchor = anchors_[item] = *best;
    std::ranges::sort(anchor.values);
    anchor.values.erase(std::ranges::unique(anchor.values).begin(), anchor.values.end());
    Shelf& shelf = shelves_[anchor.key];
    ++shelf.items;
    if (anchor.op == Operator::kExists) {
      anchor.values.clear();
      shelf.any_value.push_back(item);
    }
    for (const std::string& value : anchor.values) shelf.by_value[value].push_back(item);
    return &anchor;
  }

  // `item` must have been inserted.
  void Erase(Item* item) {
    const auto anchor = anchors_.extract(item);
    if (anchor.empty()) {
      std::erase(unfiled_, item);
      return;
    }
    const auto shelf = shelves_.find(anchor.mapped().key);
    if (anchor.mapped().op == Operator::kExists) std::erase(shelf->second.any_value, item);
    for (const std::string& value : anchor.mapped().values) {
      const auto items = shelf->second.by_value.find(value);
      std::erase(items->second, item);
      if (items->second.empty()) shelf->second.by_value.erase(items);
    }
    if (--shelf->second.items == 0) shelves_.erase(shelf);
  }

  [[nodiscard]] bool empty() const { return shelves_.empty() && unfiled_.empty(); }

  // Calls `visit` once with each item that could match the object, in no stated order. It may not change the index.
  template <typename Visit>
  void ForEachCandidate(const api::Meta& object, const Visit& visit) const {
    for (Item* item : unfiled_) visit(*item);
    if (shelves_.size() <= object.labels.size() + 1) {
      for (const auto& [key, shelf] : shelves_) shelf.ForEach(ValueOf(object, key), visit);
      return;
    }
    if (const Shelf* shelf = Find(shelves_, kNamespaceKey)) shelf->ForEach(&object.ns, visit);
    for (const auto& [key, value] : object.labels) {
      if (const Shelf* shelf = key == kNamespaceKey ? nullptr : Find(shelves_, key)) shelf->ForEach(&value, visit);
    }
  }

 private:
  using Operator = api::Requirement::Operator;

  // The items filed under one key.
  struct Shelf {
    size_t items = 0;
    std::vector<Item*> any_value;
    StringTable<std::vector<Item*>> by_value;

    template <typename Visit>
    void ForEach(const std::string* value, const Visit& visit) const {
      if (value == nullptr) return;
      for (Item* item : any_value) visit(*item);
      if (const std::vector<Item*>* filed = Find(by_value, *value)) {
        for (Item* item : *filed) visit(*item);
      }
    }
  };

  // Coarse, so that the few terms of one job do not push each other onto a label that many jobs share.
  [[nodiscard]] size_t Crowding(const api::Requirement& requirement) const {
    constexpr size_t kFew = 6;
    if (requirement.op == Operator::kExists) return SIZE_MAX;
    const Shelf* shelf = Find(shelves_, requirement.key);
    if (shelf == nullptr) return 0;
    size_t items = 0;
    for (const std::string& value : requirement.values) {
      if (const std::vector<Item*>* filed = Find(shelf->by_value, value)) items += filed->size();
    }
    return items / kFew;
  }

  StringMap<Shelf> shelves_;
  std::vector<Item*> unfiled_;
  std::unordered_map<Item*, api::Requirement> anchors_;
};

}  // namespace berth::core
