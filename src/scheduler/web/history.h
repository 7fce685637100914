#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/quantity.h"
#include "base/string_map.h"
#include "base/time.h"
#include "core/engine/overview.h"

namespace berth::web {

inline double AsNumber(Quantity amount) { return static_cast<double>(amount.nanos()) / Quantity::kNanosPerUnit; }

// Who used what at one moment.
struct Sample {
  struct Use {
    double total = 0;
    // The greatest users first, each without its descendants.
    std::vector<std::pair<std::string, double>> queues;
  };

  Instant at;
  StringMap<Use> resources;
};

// Allocation over time, in bounded memory. Whenever it is full it drops every second sample and halves its pace, until
// it spans a day. From then on it forgets the oldest.
class History {
 public:
  static constexpr size_t kMostSamples = 360;
  static constexpr size_t kMostQueues = 8;
  static constexpr Duration kFirstStep = std::chrono::seconds(2);
  static constexpr Duration kLastStep = std::chrono::seconds(256);

  using Samples = std::deque<std::shared_ptr<const Sample>>;

  [[nodiscard]] bool Due(Instant now) const;
  // `queues` is as in an Overview.
  void Add(Instant now, std::span<const core::QueueView> queues);
  // The oldest first.
  [[nodiscard]] const Samples& samples() const { return samples_; }

 private:
  Samples samples_;
  Duration step_ = kFirstStep;
};

}  // namespace berth::web
