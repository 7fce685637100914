#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Lists of short strings held in one string, at a byte of overhead each.
namespace berth::devices {

inline constexpr size_t kLongField = 255;

inline void AppendField(std::string& packed, std::string_view field) {
  packed.append(field.size() / kLongField, static_cast<char>(kLongField));
  packed.push_back(static_cast<char>(field.size() % kLongField));
  packed.append(field);
}

// Removes the first field from `packed`, and returns it.
inline std::string_view PopField(std::string_view& packed) {
  size_t size = 0;
  for (size_t part = kLongField; part == kLongField; size += part) {
    part = static_cast<unsigned char>(packed.front());
    packed.remove_prefix(1);
  }
  const std::string_view field = packed.substr(0, size);
  packed.remove_prefix(size);
  return field;
}

}  // namespace berth::devices
