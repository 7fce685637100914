#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "base/string_map.h"
#include "k8s/api/object.h"

namespace berth::simulate {

// Counts a cluster's GPUs and other accelerators, whether a device plugin or DRA offers them. A share or a partition of
// one counts as that fraction. In a cluster that has none, it counts CPUs.
class Meter {
 public:
  explicit Meter(const std::vector<api::Object>& cluster);

  // "GPU" or "CPU".
  [[nodiscard]] std::string unit() const { return counts_cpus_ ? "CPU" : "GPU"; }
  [[nodiscard]] double capacity() const { return capacity_; }
  // Of a node's resources, or of a pod's requests.
  [[nodiscard]] double Of(const api::ResourceList& resources) const;
  [[nodiscard]] double Of(const api::Allocation& allocation) const;
  // Of a queue's amounts, in which several keys may measure the same GPUs.
  [[nodiscard]] double OfQuota(const api::ResourceList& amounts) const;

 private:
  struct Weight {
    double whole = 1;
    api::ResourceList capacity;
  };

  void AddDevices(const std::vector<const api::ResourceSliceSpec*>& slices);
  [[nodiscard]] double DevicesHolding(std::string_view dimension, Quantity amount) const;

  std::set<std::string, std::less<>> resources_;
  // By "driver/pool/device".
  StringTable<Weight> devices_;
  // The extended resource that each DeviceClass serves.
  StringMap<std::string> served_;
  double capacity_ = 0;
  bool counts_cpus_ = false;
};

}  // namespace berth::simulate
