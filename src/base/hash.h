#pragma once

#include <cstdint>
#include <string_view>

namespace berth {

// FNV-1a. It is the same on every platform and in every release, so it may be stored. Not for secrets.
constexpr uint64_t Fingerprint(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace berth
