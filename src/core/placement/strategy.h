#pragma once

#include <cstdint>

namespace berth::core {

// How a pod's node is chosen among those that it likes equally well.
enum class Strategy : uint8_t {
  // Where the least future use of accelerators is lost.
  kPack,
  // The fewest free accelerators, then the least free CPU and memory.
  kBestFit,
  // The most free accelerators, then the most free CPU.
  kSpread,
};

}  // namespace berth::core
