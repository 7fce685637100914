#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <random>

#include "base/time.h"

namespace berth::sim {

// The one source of randomness in a run. It uses no standard distribution, since those differ between libraries.
class Chance {
 public:
  explicit Chance(uint64_t seed) : engine_(seed) {}

  int Between(int least, int most) { return least + static_cast<int>(engine_() % (most - least + 1)); }
  // Never, if `count` is zero.
  bool OneIn(int count) { return count > 0 && engine_() % count == 0; }
  Duration UpTo(Duration most) { return Duration(engine_() % (most.count() + 1)); }

  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return AnyOf(choices);
  }
  // `range` must not be empty.
  template <typename Range>
  auto& AnyOf(Range& range) {
    return *std::next(range.begin(), static_cast<ptrdiff_t>(engine_() % range.size()));
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace berth::sim
