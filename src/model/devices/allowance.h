#pragma once

#include <cstdint>

namespace berth::devices {

// What an inventory has done. A step is about 50 ns.
struct Work {
  uint64_t steps = 0;
  // How many times it has been settled, and how many devices it had then.
  uint64_t round = 0;
  uint64_t devices = 0;
};

// Bounds the work on the selectors of one claim between two calls of Inventory::Settle. The API server limits only one
// evaluation, and a selector that reads a UUID is evaluated for every device.
class Allowance {
 public:
  // Each device may take kStepsForADevice, which ordinary selectors stay under. kSpareSteps are for all the rest.
  static constexpr uint64_t kStepsForADevice = 60;
  static constexpr uint64_t kSpareSteps = 2'000'000;

  explicit Allowance(const Work& work) : work_(&work) {}

  // For one selector on one device.
  void Spend(uint64_t steps) {
    if (round_ != work_->round) *this = Allowance(*work_);
    round_ = work_->round;
    total_ += steps;
    if (steps > kStepsForADevice) excess_ += steps - kStepsForADevice;
    exhausted_ = excess_ > kSpareSteps || total_ > kSpareSteps + (work_->devices * kStepsForADevice);
  }
  // Nothing more may be spent then, in any round.
  [[nodiscard]] bool exhausted() const { return exhausted_; }

 private:
  const Work* work_;
  uint64_t round_ = 0;
  uint64_t total_ = 0;
  uint64_t excess_ = 0;
  bool exhausted_ = false;
};

}  // namespace berth::devices
