#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

namespace berth {

// Ordered by key, so that walking it is deterministic.
template <typename T>
using StringMap = std::map<std::string, T, std::less<>>;

struct StringHash {
  using is_transparent = void;
  size_t operator()(std::string_view text) const { return std::hash<std::string_view>()(text); }
};

// For look-ups on hot paths. No decision may depend on the order of walking it.
template <typename T>
using StringTable = std::unordered_map<std::string, T, StringHash, std::equal_to<>>;

// The value under `key`, or null.
template <typename Map, typename Key>
auto Find(Map& map, const Key& key) -> decltype(&map.begin()->second) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

}  // namespace berth
