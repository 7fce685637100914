#pragma once

#include <algorithm>

#include "k8s/client/loop.h"

namespace berth::kube {

// Delays that double from `first` up to `limit`, each lengthened at random by up to a half.
class Backoff {
 public:
  Backoff(Duration first, Duration limit) : first_(first), limit_(limit), next_(first) {}

  Duration Next(Loop& loop) {
    const Duration delay = std::exchange(next_, std::min(next_ * 2, limit_));
    return delay + loop.Jitter(delay / 2);
  }
  void Reset() { next_ = first_; }

 private:
  Duration first_;
  Duration limit_;
  Duration next_;
};

}  // namespace berth::kube
