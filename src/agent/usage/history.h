#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "agent/usage/readings.h"
#include "base/string_map.h"
#include "model/gpu_reports/usage.h"

namespace berth::agent {

// Sums up samples by pod. A pod is idle only while every device of its own is measured, does no work and keeps the same
// amount of memory.
class UsageHistory {
 public:
  // Forgets the pods that hold none of `devices`.
  void Add(const std::vector<DeviceReading>& devices, Instant now);
  // Over the samples since the last call.
  std::vector<gpu_reports::PodUsage> TakeReport();

 private:
  struct Mean {
    double sum = 0;
    int64_t count = 0;

    void Add(double value);
    [[nodiscard]] std::optional<double> value() const;
  };
  struct Record {
    gpu_reports::PodUsage usage;
    Mean recent;
    Mean overall;
    bool worked = false;
    bool missed = false;
  };

  // By the pod's UID.
  StringMap<Record> records_;
};

}  // namespace berth::agent
