#pragma once

#include <algorithm>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/check.h"
#include "base/string_map.h"

namespace berth::core {

// Several values under one key, in the order in which they were added.
template <typename T>
using StringMultimap = StringTable<std::vector<T>>;

template <typename T>
std::span<const T> ValuesAt(const StringMultimap<T>& map, std::string_view key) {
  const std::vector<T>* values = Find(map, key);
  return values == nullptr ? std::span<const T>() : std::span<const T>(*values);
}

// Removes one value equal to `value`, which must be there, and the key with its last value.
template <typename T>
void EraseOne(StringMultimap<T>& map, std::string_view key, const std::type_identity_t<T>& value) {
  const auto entry = map.find(key);
  Check(entry != map.end(), "only what was added is removed");
  const auto found = std::ranges::find(entry->second, value);
  Check(found != entry->second.end(), "only what was added is removed");
  entry->second.erase(found);
  if (entry->second.empty()) map.erase(entry);
}

}  // namespace berth::core
