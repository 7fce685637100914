#pragma once

#include <cstddef>
#include <cstdint>

namespace berth::cel {

inline constexpr size_t kMaxExpressionBytes = size_t{10} * 1024;
// Of expressions and of values. It bounds every recursion in this folder.
inline constexpr int kMaxDepth = 250;
inline constexpr uint64_t kMaxCost = 1'000'000;

// Work is counted in ticks. Touching a byte takes one; a step, such as a call or an element, is one unit of cost.
inline constexpr uint64_t kStep = 10;

// Work is paid for before it is done, and so is memory, so one limit bounds both.
class Meter {
 public:
  // False once the limit is passed, and from then on.
  bool Charge(uint64_t ticks) {
    left_ = ticks >= left_ ? 0 : left_ - ticks;
    return !exhausted();
  }
  [[nodiscard]] bool exhausted() const { return left_ == 0; }
  [[nodiscard]] uint64_t cost() const { return (kTicks - left_) / kStep; }

 private:
  static constexpr uint64_t kTicks = (kMaxCost * kStep) + 1;

  uint64_t left_ = kTicks;
};

}  // namespace berth::cel
